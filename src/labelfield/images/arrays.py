"""Files that hold an array of any number of axes: which axis is which, and mapped windows on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.images.files import check_size, reading
from labelfield.images.source import ImageSource, Stack, native
from labelfield.images.tiles import Window

_BAND_AXES = "CS"


@dataclass(frozen=True)
class Layout:
    """An array's shape, with a letter for each axis: Y down, X across, C or S bands, any other slices."""

    axes: str
    shape: tuple[int, ...]

    @property
    def image_shape(self) -> tuple[int, int, int]:
        bands = math.prod(self.shape[axis] for axis in self._among(_BAND_AXES))
        return self.shape[self.axes.index("Y")], self.shape[self.axes.index("X")], bands

    def stack(self, source: Callable[[tuple[int, ...]], ImageSource]) -> Stack:
        """Call `source` with the position of each slice along the slice axes."""
        shape = tuple(self.shape[axis] for axis in self._slice_axes)
        slices = tuple(source(position) for position in np.ndindex(shape))
        if len(slices) == 1:
            return Stack(slices)
        for number, image in enumerate(slices, 1):
            image.name = f"{image.name}, slice {number}"
        return Stack(slices, "".join(self.axes[axis] for axis in self._slice_axes), shape)

    def slice_of(self, array: np.ndarray, position: tuple[int, ...]) -> np.ndarray:
        """A view of one slice of `array`, with height and width first and the band axes after them."""
        order = [*self._slice_axes, *self._among("Y"), *self._among("X"), *self._among(_BAND_AXES)]
        return array.transpose(order)[position]

    @property
    def _slice_axes(self) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter not in "YX" + _BAND_AXES]

    def _among(self, letters: str) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter in letters]


class ArrayFileSource(ImageSource):
    """One slice of the array that `load` gives. A map is dropped after each read, which frees its pages."""

    def __init__(
        self,
        path: Path,
        load: Callable[[], np.ndarray],
        dtype: np.dtype,
        layout: Layout,
        position: tuple[int, ...],
    ) -> None:
        self.path, self.name, self.shape, self.dtype = path, str(path), layout.image_shape, native(dtype)
        self._load, self._layout, self._position = load, layout, position
        check_size(path, self.shape)
        if dtype.kind not in "biuf":
            raise InputError(f"{path}: its values are {dtype}, not real numbers")

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        with reading(Path(self.name)):
            view = self._layout.slice_of(self._load(), self._position)[window.slices]
            return np.array(view, self.dtype, order="C").reshape(*window.shape, self.shape[2])


def parse_axes(axes: str) -> str:
    """Check what a user gave as `--axes`."""
    letters = axes.upper()
    if len(set(letters)) < len(letters) or not {"Y", "X"} <= set(letters) <= set("TZCSYX"):
        raise InputError(f"--axes {axes}: give Y, X and any of C, Z and T, once each, as in CYX or ZYX")
    return letters


def unknown_axes(path: Path, shape: tuple[int, ...]) -> InputError:
    examples = "CYX or YXC for channels, ZYX for slices" if len(shape) == 3 else "ZCYX or ZYXC, say"
    return InputError(
        f"{path}: nothing tells channels from slices in its {' x '.join(map(str, shape))} values; "
        f"name the axes with --axes ({examples})"
    )


def map_npy(path: Path) -> Callable[[], np.ndarray]:
    """A function, which can be pickled, that maps a .npy file into memory."""
    return partial(np.load, path.absolute(), mmap_mode="r")


def open_npy(path: Path, axes: str | None) -> Stack:
    load = map_npy(path)
    array = load()
    if array.ndim < 2:
        raise InputError(f"{path}: an array of shape {array.shape} is not an image")
    if axes is None or len(axes) != array.ndim:
        if array.ndim > 3 or (array.ndim == 3 and array.shape[2] > max(4, min(array.shape[:2]) - 1)):
            raise unknown_axes(path, array.shape)
        axes = "YXC"[: array.ndim]
    layout = Layout(axes, array.shape)
    return layout.stack(partial(ArrayFileSource, path, load, array.dtype, layout))
