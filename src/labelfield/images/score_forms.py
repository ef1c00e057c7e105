"""Tell which form an outside model's scores are in, or say why that cannot be told."""

from enum import IntEnum
from functools import cache
from typing import Literal

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.source import ImageSource
from labelfield.runtime.progress import notices

Kind = Literal["probabilities", "logits", "labels", "black and white"]

_ROUNDING = 0.01
_MAX_UNNAMED_LABELS = 100
_LEAST_SCALED = 20
"""One channel that runs from zero to beyond this holds percentages or the like, not logits."""
_SAMPLED_SIDE = 64


class _Fit(IntEnum):
    """How well a grid of scores fits an image, from worst to best."""

    NONE = 0
    SQUARE = 1
    SCALED = 2
    EQUAL = 3


def class_axis(
    name: str, readings: dict[int, tuple[int, int, int]], image: ImageSource, class_count: int | None
) -> int:
    """Choose among `readings`: for each axis that may hold the classes, the channels, height and width."""
    height, width = image.grid[-2:]
    stored = " x ".join(map(str, next(iter(readings.values()))))
    fits = {
        axis: _fit(shape[1:], (height, width))
        for axis, shape in readings.items()
        if shape[0] in (1, class_count) or (class_count is None and shape[0] <= UNLABELLED)
    }
    if not fits:
        raise InputError(f"{name}: its shape, {stored}, has no axis of {class_count or 'up to 255'} classes")
    best = [axis for axis, fit in fits.items() if fit == max(fits.values())]
    if fits[best[0]] == _Fit.NONE:
        raise InputError(
            f"{name}: its shape, {stored}, does not have the proportions of {image.name}, "
            f"which is {height} high and {width} wide"
        )
    if len(best) > 1 and max(readings[best[0]]) > 1:
        raise InputError(
            f"{name}: in its shape, {stored}, the classes could be first or last; resize the scores"
        )
    if fits[best[0]] == _Fit.SQUARE:
        _mention_stretching()
    return best[0]


def judge_values(name: str, values: np.ndarray, class_count: int | None) -> tuple[Kind, int]:
    """The kind of scores that `values` (channels, rows, columns) are, and the number of classes."""
    if len(values) == 1:
        refuse_nan(name, values)
        return _judge_channel(name, values, class_count)
    sample = _spread(values).astype(np.float32)
    refuse_nan(name, sample)
    if sample.min() < -_ROUNDING:
        _refuse_undeclared_nodata(name, sample)
        return "logits", len(values)
    totals = sample.sum(axis=0)
    is_percent = np.allclose(totals, 100, rtol=_ROUNDING) or np.allclose(totals, 255, rtol=_ROUNDING)
    are_probabilities = sample.max() <= 1 + _ROUNDING or values.dtype.kind != "f" or is_percent
    return "probabilities" if are_probabilities else "logits", len(values)


def channels_in_picture(name: str, values: np.ndarray) -> int:
    """How many of an 8-bit RGB picture's channels (3, rows, columns) are scores: one if it is grey."""
    if (values == values[0]).all():
        return 1
    colours = np.unique(_spread(values).reshape(3, -1), axis=1).astype(int)
    if colours.shape[1] <= _MAX_UNNAMED_LABELS and np.ptp(colours.sum(axis=0)) > len(colours):
        raise InputError(f"{name}: its few colours look like a painted mask; save it as class numbers")
    return 3


def refuse_nan(name: str, values: np.ndarray) -> None:
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InputError(
            f"{name}: some scores are NaN; where nothing is known, give every class the same score"
        )


def refuse_other_labels(name: str, labels: np.ndarray, class_count: int) -> None:
    other = labels[((labels < 0) | (labels >= class_count)) & (labels != UNLABELLED)]
    if other.size:
        raise InputError(f"{name}: it holds the label {other[0]}, but the classes are 0 to {class_count - 1}")


def _spread(values: np.ndarray) -> np.ndarray:
    """A few thousand pixels from all over (channels, rows, columns)."""
    row_step = -(-values.shape[1] // _SAMPLED_SIDE)
    return values[:, ::row_step, :: -(-values[0, ::row_step].size // _SAMPLED_SIDE**2)]


def _refuse_undeclared_nodata(name: str, values: np.ndarray) -> None:
    """One negative value among probabilities or labels would make them all pass for logits."""
    low = values.min()
    rest = values[:, ~(values == low).all(axis=0)]
    if rest.size and 0 <= rest.min() < rest.max() and (rest.max() <= 1 or (rest == np.rint(rest)).all()):
        raise InputError(f"{name}: {low:g} looks like a nodata value; declare it in the file, or mask it")


def _judge_channel(name: str, values: np.ndarray, class_count: int | None) -> tuple[Kind, int]:
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" and (low < 0 or (values != np.rint(values)).any()):
        if low < -_ROUNDING:
            _refuse_undeclared_nodata(name, values)
        if 0 <= low < _ROUNDING * high and high > _LEAST_SCALED:
            raise InputError(f"{name}: its scores run from 0 to {high:.0f}; scale them to probabilities")
        if class_count not in (None, 2):
            raise InputError(f"{name}: one channel can score two classes, but there are {class_count}")
        return "probabilities" if low >= -_ROUNDING and high <= 1 + _ROUNDING else "logits", 2
    labels = np.unique(values).astype(np.int64)
    if class_count in (None, 2) and set(labels.tolist()) <= {0, 255} and high == 255:
        return "black and white", 2
    if class_count is None and len(labels) > _MAX_UNNAMED_LABELS:
        raise InputError(
            f"{name}: its {len(labels)} whole numbers could be labels or scaled scores; give scores as floats"
        )
    class_count = class_count or int(labels[labels < UNLABELLED].max(initial=1)) + 1
    refuse_other_labels(name, labels, class_count)
    return "labels", class_count


def _fit(stored: tuple[int, int], image: tuple[int, int]) -> _Fit:
    (rows, columns), (height, width) = stored, image
    if stored == image:
        return _Fit.EQUAL
    # A network's stride rounds each side by up to a cell.
    is_scaled = abs(rows * width - columns * height) <= height + width and min(stored) > 1
    if is_scaled and stored != (width, height):
        return _Fit.SCALED
    return _Fit.SQUARE if rows == columns > 1 else _Fit.NONE


@cache
def _mention_stretching() -> None:
    notices.warning("The scores are square and the images are not: they are stretched to cover each image")
