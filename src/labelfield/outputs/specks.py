"""Learn from training labels how small an object of each class can be. Anything smaller is a speck."""

from collections.abc import Iterable

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.outputs.runs import Runs

_SLIP_PIXELS, _SLIP_SHARE = 8, 0.01
"""Pieces under this size are slips of the brush, unless together they hold this share of their class."""
_SMALL_QUANTILE = 0.05
_LEAST_HEADROOM, _HEADROOM_OF_ONE = 2, 40
"""The limit is the size of a small piece over 2 + 40 / n, since few pieces show little of the range."""
_WIDEST_SPECK, _WIDEST_SPECK_FROM_STROKES = 32, 4
"""In pixels. A stroke shows only that its object is at least as large, so strokes rule out very little."""


def min_object_sizes(masks: Iterable[np.ndarray], class_count: int) -> tuple[int, ...]:
    """For each class, the fewest pixels that make an object.

    `masks` are images or volumes of class indices, with `UNLABELLED` where the class is not known.
    """
    pieces, ndim = [np.empty((2, 0))], 2
    for mask in masks:
        runs, labels = Runs.of(mask.shape, lambda window: mask[window.slices]).pieces()  # noqa: B023
        pieces.append(np.stack([labels, np.bincount(runs.values, runs.lengths)]))
        ndim = mask.ndim
    labels, sizes = np.hstack(pieces)
    is_dense = sizes[labels != UNLABELLED].sum() > sizes.sum() / 2
    most = (_WIDEST_SPECK if is_dense else _WIDEST_SPECK_FROM_STROKES) ** ndim
    return tuple(min(min_size(sizes[labels == label]), most) for label in range(class_count))


def min_size(sizes: np.ndarray) -> int:
    """The fewest pixels that make an object, given the sizes of the labelled ones."""
    is_slip = sizes < _SLIP_PIXELS
    if sizes[is_slip].sum() >= _SLIP_SHARE * sizes.sum():
        return 1
    sizes = sizes[~is_slip]
    small = np.quantile(sizes, _SMALL_QUANTILE, method="lower")
    return int(np.ceil(small / (_LEAST_HEADROOM + _HEADROOM_OF_ONE / len(sizes))))
