"""The estimator that learns from bounding boxes."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError, option
from labelfield.estimators.base import Estimator
from labelfield.features.scaling import Scaling
from labelfield.images.opening import with_bands
from labelfield.models.labelling import Labeller
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.unary.fitting import UnarySettings
from labelfield.models.quadtree.cell_classifiers import CellLearner
from labelfield.models.quadtree.cells import SIDE, fit_cells
from labelfield.models.quadtree.first_order import Learner
from labelfield.models.quadtree.fisher_classifiers import FisherLearner
from labelfield.models.quadtree.hierarchy import build_hierarchy
from labelfield.models.quadtree.loss import RegionEvaluation, classes_present, evaluate_labels
from labelfield.models.quadtree.training import QuadtreeSettings, fit_quadtree_model
from labelfield.models.quadtree.weights import WeightSettings
from labelfield.pipeline.each_image import for_each_image
from labelfield.pipeline.external_scores import with_scores
from labelfield.pipeline.tiled import label_image
from labelfield.regions.quadtree import Quadtree
from labelfield.runtime.tasks import map_tasks, workers

PAPER = "mcauley2009"
_PAPER_WEIGHTS = WeightSettings((1e-2, 1e-3, 3e-4, 1e-4, 3e-5), anchored=False, lenient_truth=False)
_LEAST_IMAGES = 3
_MOST_REGIONS_A_SIDE = 64


class RegionPrediction(NamedTuple):
    levels: list[list[list[str]]]
    """For each level, the rows of its regions' labels: a class, a group, "background" or "multiple"."""
    tags: list[str]
    """The classes in the image, likeliest first."""
    mask: np.ndarray
    """Height x width, uint8: indices into `classes_`."""


@dataclass(eq=False)
class RegionLabeler(Estimator):
    """A quadtree that tags an image, labels its regions at every scale, and outlines its objects.

    Images are arrays or paths. A box is (class, x0, y0, x1, y1) in pixels, from 0, ends excluded.
    """

    preset: str | None = None
    """The name "mcauley2009" gives the set-up of McAuley, de Campos, Csurka and Perronnin."""
    features: str | os.PathLike[str] | None = None
    """One of "pretrained", "filters" or a backbone's path. None is "pretrained", unless there are outside
    scores or `classifiers` to take its place."""
    depth: int | Literal["max"] = 4
    """The number of levels; "max" goes as deep as leaves every region a patch of its own."""
    branching: int = 2
    """The number of children along a side of a region."""
    multiple_weight: float = 1.0
    """The weight in the loss of regions where several classes meet."""
    hierarchy: str | os.PathLike[str] | None = None
    """A TOML file of groups, such as `animal = ["cat", "dog"]`."""
    classifiers: Sequence[Learner] = ()
    """Further first-order classifiers."""
    outlines: bool = True
    """False skips the superpixel model, so that a mask shows the finest regions."""
    crf: bool = True
    """False leaves the CRF out of the superpixel model."""
    rgb_bands: Sequence[int] | None = None
    """The one or three bands, from 0, that the backbone or SIFT sees."""
    seed: int = 0

    def fit(
        self,
        images: Any,
        boxes: Any = None,
        *,
        classes: Sequence[str] | None = None,
        scores: Any = None,
        validation: Any = None,
        validation_scores: Any = None,
    ) -> Self:
        """Learn from images and their boxes, from a `Dataset`, or from the path of one.

        `validation`, a dataset or a pair of images and boxes, chooses the regularisation; without it, some
        training images do. `scores` are as for `Segmenter.fit`, for the background and then the classes.
        """
        with workers():
            training = _boxed(images, boxes, classes, scores)
            pair = validation if isinstance(validation, tuple) else (validation, None)
            names = training.classes.names
            checking = None if validation is None else _boxed(pair[0], pair[1], names, validation_scores)
            score_count = len(training.samples[0].external_scores)
            if checking and len(checking.samples[0].external_scores) != score_count:
                raise InputError("the validation images need scores from the same models as the others")
            settings = self._settings(training, has_scores=score_count > 0)
            if checking:
                convert = settings.scaling.in_training_units
                samples = (replace(one, image=convert(one.image)) for one in checking.samples)
                checking = replace(checking, samples=tuple(samples))
            self.model_ = fit_quadtree_model(training, checking, settings, np.random.default_rng(self.seed))
        return self

    @property
    def classes_(self) -> tuple[str, ...]:
        """The name of each value in a mask: "background", then the classes of the boxes."""
        return self.model_.classes.names

    def predict(self, images: Any, scores: Any = None) -> Any:
        """A `RegionPrediction` for an image, or a list of them for a list of images."""

        def predict(labeller: Labeller) -> RegionPrediction:
            assert labeller.regions is not None
            return RegionPrediction(*labeller.regions, label_image(labeller).labels)

        return for_each_image(predict, self.model_, images, scores)

    def evaluate(self, images: Any, boxes: Any = None, *, scores: Any = None) -> RegionEvaluation:
        """The paper's score on images with boxes, given as for `fit`. Classes match by name."""
        model, field = self.model_, self.model_.field

        def compare(index: int) -> tuple[np.ndarray, np.ndarray]:
            sample = data.samples[index]
            labels = model.decode(
                model.probabilities(replace(sample, image=with_bands(sample.image, model.bands)))
            )
            regions = field.tree.rectangles(sample.image.shape)
            return labels, classes_present(regions, sample.boxes, field.hierarchy.class_count)

        with workers():
            data = _boxed(images, boxes, self.classes_[1:], scores)
            labels, present = zip(*map_tasks(compare, range(len(data)), "Labelling images"), strict=True)
        return evaluate_labels(np.stack(labels), np.stack(present), field.hierarchy, field.tree)

    def score(self, images: Any, boxes: Any = None, *, scores: Any = None) -> float:
        """The share of regions with a right label, every level weighing the same."""
        return self.evaluate(images, boxes, scores=scores).score

    def summary(self) -> str:
        """A few lines on what was learned, and how well it labels images that it was not trained on."""
        model, training = self.model_, self.model_.training
        return (
            f"{len(model.classes) - 1} classes, {model.field.tree.depth} levels, "
            f"classifiers: {', '.join(model.classifier_names)}\n"
            f"Regularisation {training.regularisation:g}: duality gap {training.gap:.2g} "
            f"after {len(training.upper_bounds)} iterations\n"
            f"Held out: {max(training.validation_scores):.1%} of regions right"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file. It holds what `classifiers` learned, but not themselves."""
        plain = replace(self, classifiers=())
        plain.model_ = self.model_
        Estimator.save(plain, path)

    def _settings(self, data: Dataset, has_scores: bool) -> QuadtreeSettings:
        self._check(data)
        tree, hierarchy = self._tree(), build_hierarchy(data.classes.names, self.hierarchy)
        sources = [sample.image for sample in data.samples]
        scaling = Scaling.fit(sources, self.rgb_bands)
        is_paper, learners = self.preset == PAPER, list(self.classifiers)
        features = os.fspath(self.features or ("filters" if has_scores or learners else "pretrained"))
        if is_paper:
            learners.insert(0, FisherLearner(scaling))
        elif self.features or not (has_scores or learners):
            learners.insert(0, CellLearner(fit_cells(features, sources, scaling)))

        weights = replace(
            _PAPER_WEIGHTS if is_paper else WeightSettings(), multiple_weight=self.multiple_weight
        )
        pixels = MixtureSettings(
            GridSettings(features), UnarySettings(contexts=(1,)), rgb_bands=scaling.rgb_bands
        )
        outlines = pixels if self.crf else replace(pixels, crf=None)
        has_outlines = self.outlines and not is_paper
        return QuadtreeSettings(
            tree, hierarchy, scaling, learners, is_paper, weights, outlines if has_outlines else None
        )

    def _check(self, data: Dataset) -> None:
        if self.preset not in (None, PAPER):
            raise InputError(f"no preset {self.preset!r} learns from boxes; choose from: {PAPER}")
        if self.preset and self.features is not None:
            raise InputError(f"the {PAPER} preset has its own features; leave out {option('features')}")
        if not 0 <= self.multiple_weight < math.inf:
            raise InputError(f"multiple_weight: expected a number from 0 up, got {self.multiple_weight}")
        if len(data) < _LEAST_IMAGES:
            raise InputError(f"learning from boxes needs at least {_LEAST_IMAGES} images, got {len(data)}")
        if not any(sample.boxes for sample in data.samples):
            raise InputError(f"none of the {len(data)} images has a box")
        if len(data.classes) >= UNLABELLED:
            raise InputError(f"boxes may have at most {UNLABELLED - 1} classes, got {len(data.classes)}")

    def _tree(self) -> Quadtree:
        if self.branching not in (2, 3):
            raise InputError(f"branching: expected 2 or 3, got {self.branching!r}")
        # Both the tokens and SIFT's finest patches fill a grid of this side.
        deepest, most = (
            1 + int(math.log(side + 0.5, self.branching)) for side in (SIDE, _MOST_REGIONS_A_SIDE)
        )
        if self.depth == "max":
            return Quadtree(deepest, self.branching)
        if self.depth not in range(1, most + 1):
            raise InputError(f"depth: expected 1 to {most}, or max, got {self.depth!r}")
        return Quadtree(int(self.depth), self.branching)


def _boxed(images: Any, boxes: Any, classes: Sequence[str] | None, scores: Any) -> Dataset:
    from labelfield.annotations.loading import as_dataset

    data = as_dataset(images, boxes, kind="boxes", classes=classes)
    return with_scores(data, scores, 1 + len(data.classes))
