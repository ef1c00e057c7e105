"""The measures of objects that their runs give directly: boxes, moments and Feret diameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.outputs.runs import Runs
from labelfield.runtime.compiled import kernel


class Shapes(NamedTuple):
    """For N objects on D axes. All but the boxes are in the unit of the spacing."""

    starts: np.ndarray
    stops: np.ndarray
    """(N, D): the boxes, in pixels."""
    centroids: np.ndarray
    """(N, D), from the centre of the first pixel."""
    axes: np.ndarray
    """(N, D): the axes of the ellipse or ellipsoid that has the same second moments, the longest first."""
    longest: np.ndarray
    """(N,): the greatest Feret diameter."""
    narrowest: np.ndarray
    """(N,): the least Feret diameter in an image, and the box's shortest side in a volume."""


def measure_shapes(runs: Runs, spacing: Sequence[float]) -> Shapes:
    """Measure the objects that the runs number from 1."""
    order, firsts = runs.grouped()
    ndim, (height, width) = len(runs.grid), runs.grid[-2:]
    # The kernels take an image for a volume of one slice.
    sides, own = np.array([0.0, *spacing][-3:]), slice(3 - ndim, 3)
    boxes, sums, ferets = _measure(runs.starts, order, firsts[1:], height, width, sides)

    moments = sums / sums[:, 3:, 3:]
    means = moments[:, own, 3]
    covariances = (moments[:, own, own] - means[:, :, None] * means[:, None]) * np.outer(spacing, spacing)
    # A solid ellipsoid's variance along a semi-axis a is a² / (D + 2).
    axes = 2 * np.sqrt((ndim + 2) * np.linalg.eigvalsh(covariances)[:, ::-1].clip(0))
    starts, stops = boxes[:, 0, own], boxes[:, 1, own]
    narrowest = ((stops - starts) * spacing).min(axis=1)
    if ndim == 2:
        narrowest = np.minimum(narrowest, ferets[:, 1])
    return Shapes(starts, stops, (starts + means) * spacing, axes, ferets[:, 0], narrowest)


@kernel
def _measure(
    starts: np.ndarray, order: np.ndarray, firsts: np.ndarray, height: int, width: int, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each object's box, its sums from `_add_moments`, and its greatest and least Feret diameters."""
    count = len(firsts) - 1
    boxes, sums, ferets = np.empty((count, 2, 3), np.int64), np.zeros((count, 4, 4)), np.empty((count, 2))
    for index in range(count):
        rows = np.empty((firsts[index + 1] - firsts[index], 4), np.int64)
        for k, run in enumerate(order[firsts[index] : firsts[index + 1]]):
            rows[k, 0], rows[k, 1] = divmod(starts[run] // width, height)
            rows[k, 2], rows[k, 3] = starts[run] % width, (starts[run + 1] - 1) % width
        _add_moments(rows, boxes[index], sums[index])
        hull = _slice_hulls(rows)
        ferets[index, 0] = _longest(hull, boxes[index], sides)
        ferets[index, 1] = _narrowest(hull, sides) if sides[0] == 0 else np.inf
    return boxes, sums, ferets


@kernel
def _add_moments(rows: np.ndarray, box: np.ndarray, sums: np.ndarray) -> None:
    """Sum the products of (z, y, x, 1), counted from the box's corner, over rows (z, y, first x, last x)."""
    for axis in range(3):
        box[0, axis], box[1, axis] = rows[0, axis], 0
        for k in range(len(rows)):
            box[0, axis] = min(box[0, axis], rows[k, axis])
            box[1, axis] = max(box[1, axis], rows[k, axis + (axis == 2)] + 1)
    for k in range(len(rows)):
        z, y, first, last = rows[k, 0], rows[k, 1], rows[k, 2], rows[k, 3]
        length = last - first + 1.0
        middle = (float(z - box[0, 0]), float(y - box[0, 1]), (first + last) / 2 - box[0, 2], 1.0)
        for i in range(4):
            for j in range(4):
                sums[i, j] += length * middle[i] * middle[j]
        sums[2, 2] += length * (length**2 - 1) / 12


@kernel
def _slice_hulls(rows: np.ndarray) -> np.ndarray:
    """The corners (z, y, x) of the convex hull of each slice's pixel centres, by Andrew's monotone chain."""
    corners = np.empty((4 * len(rows), 3))
    count = first = chain = 0
    for stop in range(1, len(rows) + 1):
        if stop < len(rows) and rows[stop, 0] == rows[first, 0]:
            continue
        ends = 2 * (stop - first)
        for step in range(2 * ends):  # Over both ends of each run, forwards and then backwards.
            if step % ends == 0:
                chain = count
            end = step if step < ends else 2 * ends - 1 - step
            row = first + end // 2
            y, x = rows[row, 1], rows[row, 2 + end % 2]
            while count - chain >= 2:
                before, last = corners[count - 2], corners[count - 1]
                if (last[1] - before[1]) * (x - before[2]) > (last[2] - before[2]) * (y - before[1]):
                    break
                count -= 1
            corners[count, 0], corners[count, 1], corners[count, 2] = rows[row, 0], y, x
            count += step % ends < ends - 1  # A chain's last corner is the other chain's first.
        first = stop
    return corners[:count]


@kernel
def _longest(corners: np.ndarray, box: np.ndarray, sides: np.ndarray) -> float:
    """The greatest distance between the middles of two pixels' sides."""
    longest = 0.0
    for i in range(len(corners) - 1, -1, -1):
        # In a volume the hulls have many corners, and most are too near the middle of the box to matter.
        reach = 0.0
        for axis in range(3):
            farthest = max(corners[i, axis] + 1 - box[0, axis], box[1, axis] - corners[i, axis])
            reach += (farthest * sides[axis]) ** 2
        for j in range(i + 1 if reach > longest else 0):
            squared = gain = 0.0
            for axis in range(3):
                apart = abs(corners[i, axis] - corners[j, axis]) * sides[axis]
                squared += apart**2
                gain = max(gain, sides[axis] * (2 * apart + sides[axis]))
            longest = max(longest, squared + gain)
    return np.sqrt(longest)


@kernel
def _narrowest(corners: np.ndarray, sides: np.ndarray) -> float:
    """The least width across a side of the hull, again between the middles of pixels' sides."""
    narrowest = np.inf
    for i in range(len(corners)):
        down, across = corners[i, 1] - corners[i - 1, 1], corners[i, 2] - corners[i - 1, 2]
        if down or across:
            span = 0.0
            for j in range(len(corners)):
                y, x = corners[j, 1] - corners[i, 1], corners[j, 2] - corners[i, 2]
                span = max(span, abs(y * across - x * down))
            area = (span + max(abs(down), abs(across))) * sides[1] * sides[2]
            narrowest = min(narrowest, area / np.hypot(down * sides[1], across * sides[2]))
    return narrowest
