"""The colour and the stored value of each class in a mask."""

import colorsys
from dataclasses import dataclass

import numpy as np

from labelfield.classes import UNLABELLED, Classes

# The first colours stay apart under the common kinds of colour blindness.
_FIRST_COLOURS = (
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (240, 228, 66),
    (86, 180, 233),
    (213, 94, 0),
)
_BACKGROUND = (48, 48, 48)
_GOLDEN_TURN = (3 - 5**0.5) / 2
_SATURATIONS_AND_VALUES = ((0.75, 0.6), (0.35, 0.95), (0.9, 0.9), (0.4, 0.55), (0.6, 0.78))


def class_colours(classes: Classes) -> np.ndarray:
    """(L, 3) uint8: the training data's colours if it had any that differ, or else distinct defaults."""
    if classes.colours is not None and len(set(classes.colours)) == len(classes):
        return np.array(classes.colours, np.uint8)
    colours = [_default_colour(index) for index in range(len(classes))]
    if "background" in classes.names:
        colours.insert(classes.names.index("background"), _BACKGROUND)
    return np.array(colours[: len(classes)], np.uint8)


@dataclass(frozen=True)
class MaskCoding:
    """How class indices are stored in a mask file."""

    values: np.ndarray
    """(256,): the stored value of each index, `UNLABELLED` included."""
    palette: np.ndarray | None
    """(256, 3) uint8: the colour of each stored value, if they all fit in a byte."""

    @classmethod
    def of(cls, classes: Classes, original_values: bool = False) -> MaskCoding:
        used = list(classes.values if original_values and classes.values else range(len(classes)))
        unlabelled = next(value for value in (UNLABELLED, *range(UNLABELLED)) if value not in used)
        values = np.array(used + [unlabelled] * (256 - len(used)))
        if values.min() < 0 or values.max() > 255:
            fits_16_bits = values.min() >= 0 and values.max() < 2**16
            return cls(values.astype(np.uint16 if fits_16_bits else np.int32), None)
        palette = np.zeros((256, 3), np.uint8)
        palette[used] = class_colours(classes)
        return cls(values.astype(np.uint8), palette)

    @property
    def unlabelled(self) -> int:
        return int(self.values[UNLABELLED])


def _default_colour(index: int) -> tuple[int, ...]:
    if index < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[index]
    saturation, value = _SATURATIONS_AND_VALUES[index % len(_SATURATIONS_AND_VALUES)]
    levels = colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, saturation, value)
    return tuple(round(255 * level) for level in levels)
