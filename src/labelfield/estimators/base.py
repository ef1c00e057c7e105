"""What the estimators share: scikit-learn's parameter protocol, and saving."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

from labelfield.errors import InputError
from labelfield.estimators.modelfile import save_model


@dataclasses.dataclass(eq=False)
class Estimator:
    """The fields of a subclass are its parameters. `fit` sets `model_`.

    It follows scikit-learn's protocol without inheriting from it, since that import would slow the start
    of every prediction.
    """

    def __getattr__(self, name: str) -> Any:
        if name in ("model_", "classes_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        images = InputTags(two_d_array=False, three_d_array=True, allow_nan=True)
        return Tags(estimator_type=None, target_tags=TargetTags(required=True), input_tags=images)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {', '.join(sorted(unknown))}")
        vars(self).update(parameters)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `labelfield.load` reads."""
        # A user's subclass is saved as the estimator that it extends, which is all that `load` can make.
        kind = next(one for one in type(self).__mro__ if Estimator in one.__bases__)
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(kind)}
        parameters = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in values.items()
        }
        save_model(Path(path), kind.__name__, parameters, self.model_)
