"""Which axis of an array is which: as a file names them, as the user does, or as its shape shows."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelfield.errors import InputError, option
from labelfield.images.files import MAX_SLICES, check_size
from labelfield.images.source import ImageSource, Stack

BAND_AXES = "CS"


@dataclass(frozen=True)
class Layout:
    """An array's shape, with a letter for each axis: Z, Y and X, C or S for bands, any other for frames."""

    axes: str
    shape: tuple[int, ...]

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """The height, width and bands of a slice."""
        bands = math.prod(self.shape[axis] for axis in self.among(BAND_AXES))
        return self.shape[self.axes.index("Y")], self.shape[self.axes.index("X")], bands

    @property
    def slice_axes(self) -> list[int]:
        """The axes along which there are several slices, with Z last."""
        others = [axis for axis, letter in enumerate(self.axes) if letter not in "ZYX" + BAND_AXES]
        return [axis for axis in others + self.among("Z") if self.shape[axis] != 1]

    @property
    def slice_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.slice_axes)

    def among(self, letters: str) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter in letters]

    def check(self, name: Path | str) -> None:
        """Refuse a shape that is beyond the limits."""
        check_size(name, self.image_shape)
        if not 0 < (count := math.prod(self.slice_shape)) <= MAX_SLICES:
            raise InputError(f"{name}: it claims {count:,} slices, and the limits are 1 to {MAX_SLICES:,}")

    def arranged(self, array: np.ndarray) -> np.ndarray:
        """An array with the stored axes, as (*slice axes, height, width, bands)."""
        order = [*self.slice_axes, *self.among("Y"), *self.among("X")]
        rest = [axis for axis in range(array.ndim) if axis not in order]
        return array.transpose(order + rest).reshape(*(array.shape[axis] for axis in order), -1)

    def stack(self, name: str, slices: list[ImageSource]) -> Stack:
        """The stack of these slices, which are in the order of `slice_axes`."""
        for number, image in enumerate(slices, 1):
            image.name = f"{name}, slice {number}" if len(slices) > 1 else name
        axes = "".join(self.axes[axis] for axis in self.slice_axes)
        return Stack(tuple(slices), axes, self.slice_shape, name=name, stored_axes=self.axes)


def are_axes(letters: str) -> bool:
    return len(set(letters)) == len(letters) and {"Y", "X"} <= set(letters) <= set("TZCSYX")


def parse_axes(axes: str) -> str:
    """Check the axes that a user gave."""
    if are_axes(axes.upper()):
        return axes.upper()
    raise InputError(f"{option('axes', axes)}: give Y, X and any of C, Z and T, once each, as in CYX or ZYX")


def unnamed_layout(path: Path, shape: tuple[int, ...], given: str | None) -> Layout:
    """The layout of a file's array that does not name its axes."""
    if len(shape) < 2:
        raise InputError(f"{path}: an array of shape {shape} is not an image")
    if given is not None and len(given) == len(shape):
        return Layout(given, shape)
    if len(shape) > 3 or (len(shape) == 3 and shape[2] > max(4, min(shape[:2]) - 1)):
        raise unknown_axes(path, shape)
    return Layout("YXC"[: len(shape)], shape)


class UnknownAxesError(InputError):
    """A file does not say which of its `ndim` axes are channels and which are slices."""

    ndim: int


def unknown_axes(path: Path, shape: tuple[int, ...]) -> UnknownAxesError:
    examples = "CYX or YXC for channels, ZYX for slices" if len(shape) == 3 else "ZCYX or ZYXC, say"
    error = UnknownAxesError(
        f"{path}: nothing tells channels from slices in its {' x '.join(map(str, shape))} values; "
        f"name the axes with {option('axes')} ({examples})"
    )
    error.ndim = len(shape)
    return error
