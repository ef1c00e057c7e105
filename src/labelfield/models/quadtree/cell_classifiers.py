"""The default first-order classifier: one network finds classes in cells, a second finds their boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.images.source import ImageSource
from labelfield.inference.softmax import softmax
from labelfield.learning.mlp import Mlp, MlpSettings, average, fit_mlp
from labelfield.models.quadtree.cells import SIDE, Cells
from labelfield.models.quadtree.extents import MOST_LOG_ODDS, extent_features
from labelfield.models.quadtree.first_order import choose_images, strangers
from labelfield.models.quadtree.loss import classes_present
from labelfield.regions.quadtree import Quadtree, overlap
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_LOCAL = MlpSettings(hidden=128, steps=3000, rate=0.003, decay=1e-3, noise=0.3)
_EXTENT = MlpSettings(hidden=64, steps=3000, batch=512, decay=1e-5)
_CELL_IMAGES, _CELL_ROWS = 4000, 140_000
_EXTENT_IMAGES, _EXTENT_ROWS = 1500, 400_000
_PLAUSIBLE, _IMPLAUSIBLE_WEIGHT = 0.04, 0.02
"""A class that no cell gives this probability is nearly always absent, and needs few examples."""


@stored_as("cell_scorer")
@dataclass(frozen=True)
class CellScorer:
    cells: Cells
    local: Mlp
    """From a cell's features to background and the classes."""
    extent: Mlp
    """From `extent_features` to absent and present."""
    cache: bool = False
    most_log_odds: float = MOST_LOG_ODDS
    names = ("extent",)

    def score(self, source: ImageSource, tree: Quadtree) -> np.ndarray:
        features = extent_features(
            _class_maps(self.local, self.cells.describe(source, cache=self.cache)), tree, self.most_log_odds
        )
        present = softmax(self.extent.logits(features.reshape(-1, features.shape[2])))[:, 1]
        return present.reshape(len(tree), 1, -1)


@dataclass(frozen=True)
class CellLearner:
    cells: Cells

    def fit(
        self, data: Dataset, tree: Quadtree, subsets: np.ndarray, rng: np.random.Generator
    ) -> Sequence[CellScorer]:
        networks = self._fit_local(data, subsets, rng)
        # The extent network must learn how far to trust the maps of images that are new to their maker.
        extent = self._fit_extent(data, tree, [networks[index] for index in strangers(subsets)], rng)
        scorers = []
        for subset in subsets:
            within = [networks[index] for index in np.flatnonzero((subsets <= subset).all(axis=1))]
            scorers.append(CellScorer(self.cells, average(within), extent, cache=not subset.all()))
        return scorers

    def _fit_local(self, data: Dataset, subsets: np.ndarray, rng: np.random.Generator) -> list[Mlp]:
        chosen = choose_images(data, _CELL_IMAGES, rng)
        quota = min(_CELL_ROWS // len(chosen), SIDE**2)

        def gather(job: tuple[int, np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
            sample, rows = data.samples[job[0]], job[1].permutation(SIDE**2)[:quota]
            features = self.cells.describe(sample.image, cache=True)
            return features[rows], _cell_targets(sample, len(data.classes))[rows]

        jobs = list(zip(chosen, rng.spawn(len(chosen)), strict=True))
        inputs, targets = map(np.concatenate, zip(*map_tasks(gather, jobs, "Describing images"), strict=True))
        settings = _scaled(_LOCAL, len(inputs) / _CELL_ROWS)

        def fit(job: tuple[np.ndarray, np.random.Generator]) -> Mlp:
            return fit_mlp(inputs, targets * np.repeat(job[0][chosen], quota)[:, None], settings, job[1])

        folds = list(zip(subsets, rng.spawn(len(subsets)), strict=True))
        return list(map_tasks(fit, folds, "Training classifiers"))

    def _fit_extent(
        self, data: Dataset, tree: Quadtree, networks: Sequence[Mlp], rng: np.random.Generator
    ) -> Mlp:
        chosen = choose_images(data, _EXTENT_IMAGES, rng)
        quota = min(_EXTENT_ROWS // len(chosen), 2000)

        def gather(job: tuple[int, np.random.Generator]) -> tuple[np.ndarray, np.ndarray]:
            sample = data.samples[job[0]]
            maps = _class_maps(networks[job[0]], self.cells.describe(sample.image, cache=True))
            present = classes_present(tree.rectangles(sample.image.shape), sample.boxes, len(data.classes))
            by_class = np.where(maps.max(axis=(0, 1)) > _PLAUSIBLE, 1, _IMPLAUSIBLE_WEIGHT)
            weights = np.outer(tree.shares**0.5, by_class).ravel()
            rows = job[1].choice(len(weights), quota, p=weights / weights.sum())
            return extent_features(maps, tree).reshape(len(weights), -1)[rows], present.ravel()[rows]

        jobs = list(zip(chosen, rng.spawn(len(chosen)), strict=True))
        inputs, present = map(np.concatenate, zip(*map_tasks(gather, jobs, "Learning extents"), strict=True))
        targets = np.column_stack([~present, present]).astype(np.float32)
        return fit_mlp(inputs, targets, _scaled(_EXTENT, len(chosen) / _EXTENT_IMAGES), rng)


def _class_maps(local: Mlp, features: np.ndarray) -> np.ndarray:
    side = math.isqrt(len(features))
    return softmax(local.logits(features))[:, 1:].reshape(side, side, -1)


def _cell_targets(sample: Sample, class_count: int) -> np.ndarray:
    """(SIDE², 1 + C) how each cell is shared between the background and the boxes that cover it."""
    cells = Quadtree(depth=2, branching=SIDE).rectangles(sample.image.shape)[1:]
    targets = np.zeros((len(cells), 1 + class_count), np.float32)
    for box in sample.boxes:
        covered = overlap(cells, np.array(box[1:])) / overlap(cells, cells)
        targets[:, 1 + box.label] = np.maximum(targets[:, 1 + box.label], covered)
    targets[:, 0] = 1 - targets.max(axis=1)
    return targets / targets.sum(axis=1, keepdims=True)


def _scaled(settings: MlpSettings, fullness: float) -> MlpSettings:
    """A small sample needs fewer steps, and would be learned by heart in more."""
    return replace(settings, steps=round(settings.steps * max(fullness**0.5, 0.1)))
