"""What the estimators share: scikit-learn's parameter protocol, and saving."""

import dataclasses
import os
from pathlib import Path
from typing import Any, Self

from labelfield.errors import InputError
from labelfield.estimators.modelfile import save_model


@dataclasses.dataclass(eq=False)
class Estimator:
    """The fields of a subclass are its parameters. `fit` sets `model_`."""

    def __getattr__(self, name: str) -> Any:
        if name in ("model_", "classes_"):
            raise AttributeError(f"this {type(self).__name__} is not fitted yet; call fit first")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {', '.join(sorted(unknown))}")
        vars(self).update(parameters)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `labelfield.load` reads."""
        parameters = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in self.get_params().items()
        }
        save_model(Path(path), type(self).__name__, parameters, self.model_)
