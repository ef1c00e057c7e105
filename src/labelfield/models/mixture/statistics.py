"""Where the training labels are, how many there are of each class, and how fine their shapes are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.features.scaling import LabelledPixels, sample_pixels
from labelfield.images.tiles import Tile, cut_tiles
from labelfield.learning.sampling import cover_classes
from labelfield.runtime.compiled import kernel
from labelfield.runtime.tasks import map_tasks

_SAMPLED_PATCHES, _SAMPLED_PIXELS = 16, 512


class Patch(NamedTuple):
    """A labelled image, or one labelled tile of a large one."""

    sample: Sample
    tile: Tile

    def read_pixels(self) -> np.ndarray:
        return self.sample.image.read(self.tile.window)

    def read_scores(self) -> list[np.ndarray]:
        return [scores.read(self.tile.window) for scores in self.sample.external_scores]

    def missing(self, pixels: np.ndarray) -> np.ndarray | None:
        """Which of the patch's `pixels` hold no measurement; None if all hold one."""
        return self.sample.image.missing(pixels, self.tile.window)

    def read_mask(self, pixels: np.ndarray) -> np.ndarray:
        """The window's labels, less those of its margin and of any `pixels` that hold no measurement."""
        mask = np.full(self.tile.window.shape, UNLABELLED, np.uint8)
        mask[self.tile.core_in_window] = self.sample.read_mask(self.tile.core)
        if (missing := self.missing(pixels)) is not None:
            mask[missing] = UNLABELLED
        return mask


@dataclass(frozen=True)
class LabelStatistics:
    patches: tuple[Patch, ...]
    counts: np.ndarray
    """(patches, L): the labelled pixels of each class."""
    perimeters: np.ndarray
    """(L,): the pixel sides at which each class ends."""
    meetings: float
    """The share of those at which another class begins, rather than unlabelled pixels."""

    @property
    def areas(self) -> np.ndarray:
        """(patches,): the pixels of each, with its margin."""
        return np.array([np.prod(patch.tile.window.shape) for patch in self.patches])

    @property
    def typical_area(self) -> float:
        """The median number of pixels in a whole labelled image."""
        return float(np.median([np.prod(patch.sample.image.shape[:2]) for patch in self.patches]))

    @property
    def thickness(self) -> float:
        """The width in pixels of a typical labelled shape, the thinner classes counting most.

        It moves in steps, so that a small edit to the labels leaves the scale and the cached features alone.
        A stroke's width hints only roughly at that of the shapes, so its steps are larger and round down.
        """
        areas = self.counts.sum(axis=0)
        octaves = np.log2(2 / np.mean((self.perimeters[areas > 0] + 1) / areas[areas > 0]))
        return float(2 ** (np.floor(octaves - 0.5) if self.is_scribbled else np.round(2 * octaves) / 2))

    @property
    def is_scribbled(self) -> bool:
        """Whether the labels are strokes, which say nothing of outlines or of class frequencies."""
        covered = self.counts.sum() / sum(np.prod(patch.tile.core.shape) for patch in self.patches)
        return bool(covered < 0.25 and self.meetings < 0.25)

    def only(self, numbers: np.ndarray) -> LabelStatistics:
        """With these patches alone."""
        return replace(self, patches=tuple(self.patches[at] for at in numbers), counts=self.counts[numbers])

    def covering(self, count: int) -> list[Patch]:
        """About `count` patches, which between them hold every class."""
        chosen = cover_classes(self.counts, np.ones(len(self.counts)), count, np.random.default_rng(0))
        return [self.patches[index] for index in chosen]

    def labelled_pixels(self) -> LabelledPixels:
        """Samples of the pixels of some labelled tiles, and of each class in them."""
        areas = self.counts.sum(axis=0)
        tiles, *by_class = zip(
            *map_tasks(partial(_sample_classes, len(areas)), self.covering(_SAMPLED_PATCHES)), strict=True
        )
        classes = list(map(np.concatenate, by_class))
        commonest = classes[areas.argmax()]
        background = commonest if 2 * areas.max() > areas.sum() and len(commonest) else None
        return LabelledPixels(
            [one for one in tiles if len(one)], [one for one in classes if len(one)], background
        )

    def spread(self, count: int) -> Sequence[Patch]:
        """At most `count` patches, from all over the list."""
        return self.patches[:: -(-len(self.patches) // count)]


def count_labels_by_tile(dataset: Dataset, side: int, margin: int = 0) -> LabelStatistics:
    """Find the labelled tiles, with cores of at most `side` pixels a side. No image is read."""
    patches = [
        Patch(sample, tile)
        for sample in dataset.samples
        for tile in cut_tiles(sample.image.grid, side, margin)
        if sample.may_be_labelled(tile.core)
    ]
    tallies = np.array(list(map_tasks(partial(_tally, len(dataset.classes)), patches, "Reading labels")))
    if not tallies.any():
        raise InputError(
            "the masks hold no labelled pixel (255 is unlabelled, as is nodata or NaN in the image)"
        )
    labelled = np.flatnonzero(tallies[:, 0].any(axis=1))
    _, perimeters, meetings = tallies.sum(axis=0)
    kept = tuple(patches[index] for index in labelled)
    return LabelStatistics(kept, tallies[labelled, 0], perimeters, meetings.sum() / max(perimeters.sum(), 1))


def _sample_classes(class_count: int, patch: Patch) -> list[np.ndarray]:
    """Some of a patch's pixels (n, bands), then some of each class."""
    pixels = patch.read_pixels()
    mask, rows = patch.read_mask(pixels).ravel(), pixels.reshape(-1, pixels.shape[2])
    places = (np.flatnonzero(mask == label) for label in range(class_count))
    by_class = (rows[at[:: 1 + len(at) // _SAMPLED_PIXELS]].astype(np.float64) for at in places)
    return [sample_pixels(pixels, patch.missing(pixels)), *by_class]


def _tally(class_count: int, patch: Patch) -> np.ndarray:
    mask = np.array(patch.sample.read_mask(patch.tile.core), order="C")
    return _areas_and_outlines(mask)[:, :class_count].copy()


@kernel
def _areas_and_outlines(mask: np.ndarray) -> np.ndarray:
    tally = np.zeros((3, 256), np.int64)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            label = mask[y, x]
            tally[0, label] += 1
            for other in (mask[max(y - 1, 0), x], mask[y, max(x - 1, 0)]):
                if other != label:
                    meets = other != UNLABELLED and label != UNLABELLED
                    for side in (label, other):
                        tally[1, side] += 1
                        tally[2, side] += meets
    return tally
