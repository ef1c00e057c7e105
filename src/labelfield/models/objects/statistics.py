"""What the labelled objects are like: how large, of which classes, and whether dark or bright."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.learning.sampling import concatenate
from labelfield.models.mixture.statistics import Patch
from labelfield.outputs.specks import min_size
from labelfield.runtime.tasks import map_tasks

_TYPICAL_WIDTH, _SMALL_WIDTH, _SMALL_QUANTILE = 24, 8, 0.1
"""At the network's scale, the median object is at least this wide, and a small one at least that."""
_MOST_ZOOM, _NEAR_ONE = 3.0, (0.75, 1.6)
_RARER_POLARITY = 0.1


class ObjectStatistics(NamedTuple):
    """Each field has one value for each object."""

    labels: np.ndarray
    areas: np.ndarray
    widths: np.ndarray
    """Four times the area over the perimeter: a disc's diameter, or twice a rod's width."""
    weights: np.ndarray
    """Less in a crowded image, so that one such image does not decide everything."""
    polarities: np.ndarray
    """1 or -1 if the image's objects of this class are brighter or darker than what is between; else 0."""

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> ObjectStatistics:
        statistics = concatenate(list(map_tasks(_count, patches)))
        if not len(statistics.labels):
            raise InputError("the labels hold no object")
        return statistics

    def zoom(self) -> float:
        """The scale for the network. Small changes are not worth the blur."""
        small, typical = np.quantile(
            self.widths, (_SMALL_QUANTILE, 0.5), weights=self.weights, method="inverted_cdf"
        )
        zoom = float(min(max(_TYPICAL_WIDTH / typical, _SMALL_WIDTH / small), _MOST_ZOOM))
        return 1.0 if _NEAR_ONE[0] < zoom < _NEAR_ONE[1] else zoom

    def has_both_polarities(self) -> bool:
        """Whether every class is dark in some images and bright in others, so that neither can define it."""
        dark, bright = (np.bincount(self.labels, self.weights * (self.polarities == s)) for s in (-1, 1))
        return bool(
            np.all(np.minimum(dark, bright) >= _RARER_POLARITY * np.bincount(self.labels, self.weights))
        )

    def min_sizes(self, class_count: int) -> tuple[int, ...]:
        """For each class, the fewest pixels that make an object."""
        return tuple(min_size(self.areas[self.labels == label]) for label in range(class_count))


def read_objects(patch: Patch) -> np.ndarray:
    """(H, W) int32: the objects in a patch's window, numbered from 1 without gaps."""
    objects = patch.sample.read_objects(patch.tile.window)
    return np.searchsorted(np.union1d(objects, 0), objects).astype(np.int32)


def outline_lengths(objects: np.ndarray, against: np.ndarray | None = None) -> np.ndarray:
    """For each number, how many of its pixels' sides meet another number, or only a pixel of `against`."""
    lengths = np.zeros(objects.max() + 1)
    others = np.ones(objects.shape, bool) if against is None else against
    for turn in range(4):
        numbers, counted = np.rot90(objects, turn), np.rot90(others, turn)
        meeting = (numbers[1:] != numbers[:-1]) & counted[:-1]
        lengths += np.bincount(numbers[1:][meeting], minlength=len(lengths))
    return lengths


def _count(patch: Patch) -> ObjectStatistics:
    pixels, objects = patch.read_pixels(), read_objects(patch)
    mask = patch.read_mask(pixels)
    known = mask != UNLABELLED
    labels = np.full(objects.max() + 1, UNLABELLED)
    labels[objects[known]] = mask[known]
    kept = np.flatnonzero(labels[1:] != UNLABELLED) + 1
    areas = np.bincount(objects.ravel())[kept]
    # Counting the sides of pixels overstates a perimeter by 4 / π, on average over its directions.
    widths = 16 / np.pi * areas / outline_lengths(np.pad(objects, 1))[kept]

    groups = np.where(objects > 0, mask, UNLABELLED)[known]
    totals = np.bincount(groups, pixels[known].mean(axis=1), UNLABELLED + 1)
    counts = np.bincount(groups, minlength=UNLABELLED + 1)
    polarities = np.sign(totals * counts[UNLABELLED] - totals[UNLABELLED] * counts)[labels[kept]]
    return ObjectStatistics(
        labels[kept], areas, widths, np.full(len(kept), max(len(kept), 1) ** -0.5), polarities
    )
