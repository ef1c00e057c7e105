"""The objects in a labelling: pixels of one class joined by their sides.

They are found on runs of equal pixels, so memory follows the length of the boundaries and not the area.
"""

from typing import NamedTuple

import numpy as np

from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.runtime.compiled import kernel

_PIXELS_AT_ONCE = 2**22


class Objects(NamedTuple):
    """Runs cover the image in reading order, and objects are numbered in order of their first run."""

    width: int
    run_starts: np.ndarray
    """(R + 1,) int64: each run's first pixel, as row * width + column, and then the number of pixels."""
    run_objects: np.ndarray
    """(R,) int64."""
    labels: np.ndarray
    """(N,) uint8: each object's class, which may be `UNLABELLED`."""
    areas: np.ndarray
    """(N,) int64, in pixels."""


def find_objects(labels: ImageSource) -> Objects:
    starts, run_labels = _runs(labels)
    objects, first_runs, areas = _join(starts, run_labels, labels.shape[1])
    return Objects(labels.shape[1], starts, objects, run_labels[first_runs], areas)


def _runs(labels: ImageSource) -> tuple[np.ndarray, np.ndarray]:
    height, width, _ = labels.shape
    starts, values, step = [], [], max(1, _PIXELS_AT_ONCE // width)
    for top in range(0, height, step):
        rows = labels.read(Window(top, 0, min(top + step, height), width))[..., 0]
        begins = np.ones(rows.shape, bool)
        np.not_equal(rows[:, 1:], rows[:, :-1], out=begins[:, 1:])
        starts.append(np.flatnonzero(begins) + top * width)
        values.append(rows[begins])
    return np.concatenate([*starts, [height * width]]), np.concatenate(values)


@kernel
def _join(starts: np.ndarray, labels: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Union-find over runs that touch from row to row. A run's parent is never after it."""
    parents = np.arange(len(labels))
    above = 0
    for run in range(np.searchsorted(starts, width), len(labels)):
        while starts[above + 1] + width <= starts[run]:
            above += 1
        other = above
        while starts[other] + width < starts[run + 1]:
            if labels[other] == labels[run]:
                first, second = _root(parents, other), _root(parents, run)
                parents[max(first, second)] = min(first, second)
            other += 1

    first_runs = np.flatnonzero(parents == np.arange(len(labels)))
    areas, count = np.zeros(len(first_runs), np.int64), 0
    for run in range(len(labels)):  # Parents turn into object numbers, in place.
        is_first = parents[run] == run
        parents[run] = count if is_first else parents[parents[run]]
        count += is_first
        areas[parents[run]] += starts[run + 1] - starts[run]
    return parents, first_runs, areas


@kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run
