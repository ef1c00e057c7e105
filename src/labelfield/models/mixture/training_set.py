"""The labelled patches that training reads, with their folds and the classes' weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.features.graph import FeatureExtractor, SuperpixelGraph
from labelfield.models.mixture.folds import Folds, assign_folds
from labelfield.models.mixture.statistics import LabelStatistics, Patch
from labelfield.regions.pooling import count_labels

_MOST_SUPERPIXELS = 2_000_000


class PatchJob(NamedTuple):
    number: int
    patch: Patch
    budget: float
    """How many superpixels or pixels to sample."""
    rng: np.random.Generator


class LabelledGraph(NamedTuple):
    graph: SuperpixelGraph
    mask: np.ndarray
    counts: np.ndarray
    """(N, L): each superpixel's labelled pixels of each class."""
    folds: np.ndarray
    """(N,): each superpixel's fold."""
    external_scores: list[np.ndarray]
    missing: np.ndarray | None


@dataclass(frozen=True)
class PatchReader:
    """Reads a patch and extracts its features, on any worker."""

    extractor: FeatureExtractor
    scaling: Scaling
    class_weights: np.ndarray
    folds: Folds

    def read(self, job: PatchJob) -> LabelledGraph:
        patch, pixels = job.patch, job.patch.read_pixels()
        graph, mask = self.extractor.apply(pixels, self.scaling, cache=True), patch.read_mask(pixels)
        numbers, centres = graph.superpixels.numbers, graph.superpixels.centres
        counts = count_labels(mask, numbers, len(centres), len(self.class_weights))
        folds = self.folds.of(job.number, centres, patch.mirrored)
        return LabelledGraph(graph, mask, counts, folds, patch.read_scores(), patch.missing(pixels))


@dataclass(frozen=True)
class TrainingSet:
    statistics: LabelStatistics
    costs: np.ndarray
    """(patches,): about how many superpixels each patch has."""
    balance: float
    """A class's pixels weigh its frequency to the power of minus this."""
    reader: PatchReader

    @classmethod
    def choose(
        cls,
        statistics: LabelStatistics,
        extractor: FeatureExtractor,
        scaling: Scaling,
        balance: float,
        folds: int,
        rng: np.random.Generator,
    ) -> "TrainingSet":
        """As many of the patches as there is time for, chosen to keep rare classes."""
        costs = np.array(
            [extractor.superpixel_count(patch.tile.window.shape) for patch in statistics.patches]
        )
        used = cover_classes(statistics.counts, costs, _MOST_SUPERPIXELS, rng)
        patches = tuple(statistics.patches[index] for index in used)
        statistics = replace(statistics, patches=patches, counts=statistics.counts[used])
        areas = statistics.counts.sum(axis=0)
        weights = np.maximum(areas, 1) ** -balance
        weights = (weights * areas.sum() / (weights @ areas)).astype(np.float32)  # The mean pixel weighs 1.
        reader = PatchReader(extractor, scaling, weights, assign_folds(statistics, folds))
        return cls(statistics, costs[used], balance, reader)

    def jobs(self, budget: int, numbers: np.ndarray, rng: np.random.Generator) -> list[PatchJob]:
        """A job for each of these patches, with a budget in proportion to the weight of its labels."""
        masses = self.statistics.counts[numbers] @ self.reader.class_weights
        return [
            PatchJob(int(number), self.statistics.patches[number], budget * mass / masses.sum(), own_rng)
            for number, mass, own_rng in zip(numbers, masses, rng.spawn(len(numbers)), strict=True)
        ]
