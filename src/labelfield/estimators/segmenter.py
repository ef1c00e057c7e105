"""The estimator that learns from masks or scribbles."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.errors import InputError, option
from labelfield.estimators.base import Estimator
from labelfield.estimators.presets import INFERENCE, LIGHT, LIGHT_FAST, OBJECTIVES, PRESETS
from labelfield.estimators.summary import summarise
from labelfield.features.augmentation import ALL_CHANGES
from labelfield.images.spacing import SpacingLike
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.training import fit_mixture
from labelfield.models.mixture.volume.training import fit_volumes
from labelfield.models.objects.training import fit_objects
from labelfield.pipeline.each_image import for_each_stack
from labelfield.pipeline.evaluation import Evaluation, evaluate_pixels
from labelfield.pipeline.external_scores import with_scores
from labelfield.pipeline.stacks import label_stack
from labelfield.runtime.tasks import workers


@dataclass(eq=False)
class Segmenter(Estimator):
    """A mixture of CRFs that gives every pixel a class.

    Images are arrays (height x width, or height x width x bands) or paths. Masks hold class indices,
    with 255 for unlabelled.
    """

    preset: str | None = None
    """The name "he2006" is the set-up of He, Zemel and Ray; "he2006-paper-gate" also has their gate."""
    features: str | os.PathLike[str] | None = None
    """One of "pretrained", "filters" or a backbone's path. None is "pretrained", or with scores "filters"."""
    crf: bool = True
    """False leaves out the CRF: the classifier's scores go straight to the decoder."""
    contexts: int | None = None
    """The number of contexts; None chooses it by validation."""
    objective: str | None = None
    """One of "likelihood", "pseudo_likelihood", "contrastive_divergence" or "marginal"."""
    rgb_bands: Sequence[int] | None = None
    """The one or three bands, from 0, that the backbone sees."""
    fast: bool = False
    """Trade some accuracy for speed, with fewer tokens and superpixels."""
    validate: bool = True
    """False holds nothing out, for the quickest fit: the CRF keeps its starting weights."""
    seed: int = 0
    decoder: bool = True
    """False leaves out the decoder: each pixel takes the label of its superpixel."""
    thorough: bool = False
    """Never train the light mixture, whose prediction is several times as fast but a little less accurate."""

    def fit(
        self,
        images: Any,
        masks: Any = None,
        *,
        classes: Sequence[str] | None = None,
        scores: Any = None,
        **options: Any,
    ) -> Self:
        """Learn from images and their masks, from a `Dataset`, or from the path of one.

        `classes` names the mask values. `scores` are an external model's, to be refined: a folder, or one
        array for each image; for several models, a list of folders, or a tuple of arrays for each image.
        The `options` are those of `load_dataset`, such as `axes="ZYX"` for volumes.
        """
        from labelfield.annotations.loading import as_dataset

        settings = self._settings(has_scores=scores is not None)
        with workers():
            dataset = as_dataset(images, masks, classes=classes, **options)
            dataset = with_scores(dataset, scores, len(dataset.classes))
            self.model_ = self._fitted(dataset, settings, np.random.default_rng(self.seed))
        return self

    @property
    def classes_(self) -> tuple[str, ...]:
        """The name of each label."""
        return self.model_.classes.names

    def predict(
        self, images: Any, scores: Any = None, *, axes: str | None = None, spacing: SpacingLike | None = None
    ) -> Any:
        """Labels (height x width, uint8) for an image, or a list of them for a list of images.

        `axes`, such as "ZYX", make an array a volume or a series, whose labels have those axes too.
        `spacing` is the size of a pixel, such as "0.25um", where the image does not state it.
        """
        return for_each_stack(
            lambda stack: label_stack(stack).labels, self.model_, images, scores, axes=axes, spacing=spacing
        )

    def predict_proba(
        self, images: Any, scores: Any = None, *, axes: str | None = None, spacing: SpacingLike | None = None
    ) -> Any:
        """Calibrated probabilities (height x width x classes) for an image, or a list for a list."""
        return for_each_stack(
            lambda stack: label_stack(stack, True).probabilities,
            self.model_,
            images,
            scores,
            axes=axes,
            spacing=spacing,
        )

    def label(
        self,
        images: Any,
        scores: Any = None,
        *,
        cache: bool = False,
        axes: str | None = None,
        spacing: SpacingLike | None = None,
    ) -> Any:
        """An image's `Labelling`: its labels, probabilities and uncertainty together.

        With `cache`, the backbone's features are kept on disk, for this or the next model to reuse.
        """
        task = partial(label_stack, probabilities=True)
        return for_each_stack(task, self.model_, images, scores, cache, axes=axes, spacing=spacing)

    def objects(
        self,
        images: Any,
        scores: Any = None,
        *,
        min_size: int | None = None,
        split_touching: bool = False,
        axes: str | None = None,
        spacing: SpacingLike | None = None,
    ) -> Any:
        """An image's `MeasuredObjects`: a number for each pixel's object, and a table with a row for each.

        `min_size`, in pixels, replaces the sizes that were learned. `split_touching` parts round things.
        """
        from labelfield.pipeline.objects import label_objects

        task = partial(label_objects, min_size=min_size, split_touching=split_touching)
        return for_each_stack(task, self.model_, images, scores, axes=axes, spacing=spacing)

    def evaluate(self, images: Any, masks: Any = None, *, scores: Any = None, **options: Any) -> Evaluation:
        """Accuracy, IoU and confusion on labelled images, given as for `fit`. Classes match by name."""
        from labelfield.annotations.loading import as_dataset

        if self.model_.finds_objects and not isinstance(images, Dataset):
            options["kind"] = options.get("kind") or "objects"
        with workers():
            dataset = as_dataset(images, masks, classes=self.model_.classes, **options)
            return evaluate_pixels(self.model_, with_scores(dataset, scores, len(self.classes_)))

    def score(self, images: Any, masks: Any = None, *, scores: Any = None, **options: Any) -> float:
        """The fraction of labelled pixels that get the right class."""
        return self.evaluate(images, masks, scores=scores, **options).accuracy

    def summary(self) -> str:
        """A few lines on what was learned, and how well it labels pixels that it was not trained on."""
        return summarise(self.model_, self.validate)

    def _fitted(self, dataset: Dataset, settings: MixtureSettings, rng: np.random.Generator) -> MixtureModel:
        first = dataset.samples[0]
        if dataset.kind == "objects" and self.decoder and self.preset is None:
            return fit_objects(dataset, settings, rng, quick=self.fast or not self.validate)
        if len(first.image.grid) == 3:
            return fit_volumes(dataset, settings, rng)
        needs_full = self.thorough or self.preset or first.external_scores
        if self.decoder and self.validate and not needs_full:
            return (LIGHT_FAST if self.fast else LIGHT).fit(dataset, settings, rng)
        return fit_mixture(dataset, settings, rng)

    def _settings(self, has_scores: bool) -> MixtureSettings:
        if self.preset not in PRESETS:
            names = ", ".join(name for name in PRESETS if name)
            raise InputError(f"no preset {self.preset!r} learns from masks; choose from: {names}")
        if self.contexts is not None and self.contexts < 1:
            raise InputError(f"contexts: expected 1 or more, got {self.contexts}")
        if self.seed < 0:
            raise InputError(f"seed: expected 0 or more, got {self.seed}")
        if self.fast and self.thorough:
            raise InputError(f"choose either {option('fast')} or {option('thorough')}")
        settings = PRESETS[self.preset]
        if self.objective is not None and settings.crf is not None:
            if self.objective not in OBJECTIVES:
                raise InputError(f"no objective {self.objective!r}; choose from: {', '.join(OBJECTIVES)}")
            inference = INFERENCE.get(self.objective, settings.crf.inference)
            crf = replace(settings.crf, objective=OBJECTIVES[self.objective], inference=inference)
            settings = replace(settings, crf=crf)
        if self.preset is None:
            features = self.features or ("filters" if has_scores else "pretrained")
            settings = replace(settings, extractor=GridSettings(os.fspath(features), self.fast))
            if self.fast:
                settings = replace(settings, changes=())
            elif not has_scores:  # A copy cannot show what another exposure would do to external scores.
                settings = replace(settings, changes=ALL_CHANGES)
            if features != "filters" and self.validate and not (self.fast or has_scores):
                settings = replace(settings, decoder=NetworkSettings())
        elif self.features is not None or self.fast:
            raise InputError(
                f"the {self.preset} preset has its own features; "
                f"leave out {option('features')} and {option('fast')}"
            )
        return replace(
            settings,
            crf=settings.crf if self.crf else None,
            unary=replace(settings.unary, contexts=(self.contexts,)) if self.contexts else settings.unary,
            decoder=settings.decoder if self.decoder else SuperpixelDecoder(),
            folds=settings.folds if self.validate else 1,
            rgb_bands=None if self.rgb_bands is None else tuple(self.rgb_bands),
        )
