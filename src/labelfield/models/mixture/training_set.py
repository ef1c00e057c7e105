"""The labelled patches that training reads, with their folds, copies and class weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import Change, Tone, Variation
from labelfield.features.gaps import fill_gaps
from labelfield.features.scaling import Scaling, sample_pixels
from labelfield.images.tiles import Window
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.features.graph import FeatureExtractor, SuperpixelGraph
from labelfield.models.mixture.folds import Folds, assign_folds
from labelfield.models.mixture.statistics import LabelStatistics, Patch
from labelfield.regions.pooling import count_labels
from labelfield.runtime.tasks import map_tasks

_MOST_SUPERPIXELS, _TONE_PATCHES = 2_000_000, 16
_FIELD_LABELLED, _CANDIDATE_CENTRES = 0.15, 40_000


class Copy(NamedTuple):
    """A square around some labelled pixel of a patch, as another day might show it."""

    side: int
    variation: Variation
    seed: int
    """The same copy is read more than once."""
    only: int | None = None
    """A class whose pixels are mirrored over all the others, to fill the square."""


class PatchJob(NamedTuple):
    number: int
    patch: Patch
    budget: float
    """How many superpixels or pixels to sample."""
    rng: np.random.Generator
    copy: Copy | None = None


class PatchPixels(NamedTuple):
    pixels: np.ndarray
    scaling: Scaling
    """That of these pixels. A copy's are scaled already."""
    mask: np.ndarray
    folds: np.ndarray
    """(H, W) uint8: each pixel's fold."""
    external_scores: list[np.ndarray]
    missing: np.ndarray | None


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
    tone: Tone
    class_weights: np.ndarray
    folds: Folds

    def read(self, job: PatchJob) -> LabelledGraph:
        found = self.read_pixels(job)
        graph = self.extractor.apply(found.pixels, found.scaling, cache=True)
        numbers, centres = graph.superpixels.numbers, graph.superpixels.centres
        counts = count_labels(found.mask, numbers, len(centres), len(self.class_weights))
        folds = graph.superpixels.at_centres(found.folds).astype(np.intp)
        return LabelledGraph(graph, found.mask, counts, folds, found.external_scores, found.missing)

    def read_pixels(self, job: PatchJob) -> PatchPixels:
        patch, pixels = job.patch, job.patch.read_pixels()
        mask, folds = patch.read_mask(pixels), self.folds.of(job.number, pixels.shape[:2])
        missing = patch.missing(pixels)
        found = PatchPixels(
            fill_gaps(pixels, missing), self.scaling, mask, folds, patch.read_scores(), missing
        )
        return found if job.copy is None else self._copied(found, job.copy)

    def importance(self, mask: np.ndarray) -> np.ndarray:
        """The class weight of each pixel of a mask, flattened; 0 where it is unlabelled."""
        return np.pad(self.class_weights, (0, UNLABELLED + 1 - len(self.class_weights))).take(mask.ravel())

    def _copied(self, found: PatchPixels, copy: Copy) -> PatchPixels:
        rng, shape = np.random.default_rng(copy.seed), np.array(found.mask.shape)
        if copy.only is not None and not (others := found.mask != copy.only).all():
            # Labelled all over, the field would outweigh the few true pixels of a rare class.
            is_kept = rng.random(others.shape) < _FIELD_LABELLED
            mask = np.where(is_kept, copy.only, UNLABELLED).astype(np.uint8)
            folds = np.full_like(mask, np.bincount(found.folds[~others]).argmax())
            found = found._replace(pixels=fill_gaps(found.pixels, others), mask=mask, folds=folds)
        # A grid of the pixels is enough to choose among, unless it misses the labels.
        step = max(math.isqrt(found.mask.size // _CANDIDATE_CENTRES), 1)
        step = step if np.any(found.mask[::step, ::step] != UNLABELLED) else 1
        reach = np.cumsum(self.importance(candidates := found.mask[::step, ::step]), dtype=np.float64)
        at = np.unravel_index(np.searchsorted(reach, rng.random() * reach[-1]), candidates.shape)
        centre = np.multiply(step, at)
        corner = (centre - rng.integers(copy.side, size=2)).clip(0, np.maximum(shape - copy.side, 0))
        window = Window(*corner, *corner + copy.side)

        def cut(values: np.ndarray) -> np.ndarray:
            return copy.variation.orient(values[window.slices])

        return PatchPixels(
            copy.variation.expose(self.scaling.apply(cut(found.pixels)), self.tone, rng),
            self.scaling.of_scaled(),
            cut(found.mask),
            cut(found.folds),
            list(map(cut, found.external_scores)),
            None if found.missing is None else cut(found.missing),
        )


@dataclass(frozen=True)
class TrainingSet:
    statistics: LabelStatistics
    costs: np.ndarray
    """(patches,): about how many superpixels each patch has."""
    balance: float
    """A class's pixels weigh its frequency to the power of minus this."""
    reader: PatchReader
    changes: tuple[Change, ...] = ()
    """The changes that are taken to leave every class as it is."""
    copies: tuple[PatchJob, ...] = ()

    @classmethod
    def choose(
        cls,
        statistics: LabelStatistics,
        extractor: FeatureExtractor,
        scaling: Scaling,
        balance: float,
        folds: int,
        rng: np.random.Generator,
    ) -> TrainingSet:
        """As many of the patches as there is time for, chosen to keep rare classes."""
        costs = np.array(
            [extractor.superpixel_count(patch.tile.window.shape) for patch in statistics.patches]
        )
        used = cover_classes(statistics.counts, costs, _MOST_SUPERPIXELS, rng)
        statistics = statistics.only(used)
        areas = statistics.counts.sum(axis=0)
        weights = np.maximum(areas, 1) ** -balance
        weights = (weights * areas.sum() / (weights @ areas)).astype(np.float32)  # The mean pixel weighs 1.
        tone = Tone.of(
            list(map_tasks(lambda patch: _scaled(patch, scaling), statistics.spread(_TONE_PATCHES)))
        )
        reader = PatchReader(extractor, scaling, tone, weights, assign_folds(statistics, folds))
        return cls(statistics, costs[used], balance, reader)

    def jobs(self, budget: int, numbers: np.ndarray, rng: np.random.Generator) -> list[PatchJob]:
        """A job for each of these patches, with a budget in proportion to the weight of its labels."""
        masses = self.statistics.counts[numbers] @ self.reader.class_weights
        return [
            PatchJob(int(number), self.statistics.patches[number], budget * mass / masses.sum(), own_rng)
            for number, mass, own_rng in zip(numbers, masses, rng.spawn(len(numbers)), strict=True)
        ]


def _scaled(patch: Patch, scaling: Scaling) -> np.ndarray:
    """A sample (n, bands) of a patch's scaled pixels, with those that hold no measurement only if all do."""
    pixels = patch.read_pixels()
    measured = sample_pixels(pixels, patch.missing(pixels))
    return scaling.apply((measured if len(measured) else pixels[0])[None])[0]
