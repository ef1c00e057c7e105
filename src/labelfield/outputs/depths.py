"""How far each object's innermost pixel lies from the outside, found a window at a time."""

import math
from collections.abc import Sequence

import numpy as np

from labelfield.images.tiles import Window
from labelfield.outputs.runs import Runs
from labelfield.runtime.compiled import kernel

_FIRST_MARGIN = 24
_MOST_PIXELS = 2**25


def raise_depths(
    runs: Runs, core: Window, spacing: Sequence[float], widest: float, depths: np.ndarray
) -> None:
    """Raise `depths`, by object number, to the greatest distance to the outside within a window.

    No object there is thicker than `widest`. One that is too thick to measure in memory gets infinity.
    """
    enough = math.ceil((widest / 2 + max(spacing)) / min(spacing))
    _raise_depths(runs, core, spacing, depths, enough if enough <= 2 * _FIRST_MARGIN else _FIRST_MARGIN)


def _raise_depths(
    runs: Runs, core: Window, spacing: Sequence[float], depths: np.ndarray, margin: int
) -> None:
    """Pixels that are deeper than the `margin` are taken again with a wider one."""
    steps = np.divide(spacing, min(spacing))
    window = _around(runs, core, margin / steps)
    numbers = runs.read(window)
    squared = np.where(numbers, np.float32(np.inf), np.float32(0))
    for axis, inside in enumerate(core.within(window).slices):
        lines = (math.prod(numbers.shape[:axis]), numbers.shape[axis], -1)
        _spread(numbers.reshape(lines), squared.reshape(lines), steps[axis])
        kept = (*[slice(None)] * axis, inside)  # Later passes need no margin along this axis.
        numbers, squared = np.ascontiguousarray(numbers[kept]), np.ascontiguousarray(squared[kept])
    is_object, is_deep = numbers > 0, squared > margin**2
    np.maximum.at(depths, numbers[is_object], np.sqrt(squared[is_object], dtype=np.float64) * min(spacing))
    if window.shape == runs.grid or np.isinf(depths[numbers[is_deep]]).all():
        return
    places = np.argwhere(is_deep) + core.start
    deep = Window(*places.min(axis=0).tolist(), *(places.max(axis=0) + 1).tolist())
    if math.prod(_around(runs, deep, 2 * margin / steps).shape) <= _MOST_PIXELS:
        _raise_depths(runs, deep, spacing, depths, 2 * margin)
    else:
        depths[numbers[is_deep]] = np.inf


def _around(runs: Runs, core: Window, margins: np.ndarray) -> Window:
    return core.grown(np.ceil(margins).astype(int).tolist()).overlap(Window.whole(runs.grid))


@kernel
def _spread(numbers: np.ndarray, squared: np.ndarray, side: float) -> None:
    """One pass, along axis 1, of the distance transform of Felzenszwalb and Huttenlocher (2012).

    Each stretch of one number is taken alone, so that touching objects are outside each other.
    """
    length = numbers.shape[1]
    places, heights, begins = np.empty(length + 2), np.empty(length + 2), np.empty(length + 2)
    for i in range(numbers.shape[0]):
        for k in range(numbers.shape[2]):
            start = 0
            for stop in range(1, length + 1):
                if stop < length and numbers[i, stop, k] == numbers[i, start, k]:
                    continue
                if numbers[i, start, k]:
                    top = 0  # The lower envelope of parabolas: each one's vertex, and where it takes over.
                    places[0], heights[0], begins[0] = (start - 1) * side, 0.0, -np.inf
                    for j in range(start, stop + 1):
                        place, height = j * side, squared[i, j, k] if j < stop else 0.0
                        while height < np.inf:
                            apart = place - places[top]
                            meeting = ((height - heights[top]) / apart + place + places[top]) / 2
                            if meeting > begins[top]:
                                top += 1
                                places[top], heights[top], begins[top] = place, height, meeting
                                break
                            top -= 1
                    for j in range(stop - 1, start - 1, -1):
                        while begins[top] > j * side:
                            top -= 1
                        squared[i, j, k] = (j * side - places[top]) ** 2 + heights[top]
                start = stop
