"""Somewhere to put the results of tiles as they arrive, which is on disk when memory would not do."""

import math
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0

from labelfield.images.arrays import ArrayFileSource, Layout, map_npy
from labelfield.images.source import ArraySource, ImageSource
from labelfield.images.tiles import Window

_MAX_BYTES_IN_MEMORY = 64 * 2**20


class NpyFile:
    """A .npy file whose last two axes are height and width, filled a window at a time."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: type) -> None:
        self._path, self._dtype = path, np.dtype(dtype)
        self._height, self._width = shape[-2:]
        with path.open("wb") as stream:
            header = {"descr": dtype_to_descr(self._dtype), "fortran_order": False, "shape": shape}
            write_array_header_1_0(stream, header)
            self._start = stream.tell()

    def paste(self, first_plane: int, window: Window, planes: np.ndarray) -> None:
        # Writing through a memory map would turn a full disk into a crash instead of an error.
        with self._path.open("r+b") as stream:
            for number, plane in enumerate(planes, first_plane):
                rows = np.ascontiguousarray(plane, self._dtype)
                for row, values in enumerate([rows] if window.shape[1] == self._width else rows, window.top):
                    place = (number * self._height + row) * self._width + window.left
                    stream.seek(self._start + place * self._dtype.itemsize)
                    stream.write(values.data)


class Canvas:
    """Slices of one byte a pixel, which spill to the file `scratch` if they are large."""

    def __init__(self, scratch: Path, shape: tuple[int, int, int]) -> None:
        self._scratch, self._shape = scratch, shape
        is_small = math.prod(shape) <= _MAX_BYTES_IN_MEMORY
        self._store = np.empty(shape, np.uint8) if is_small else NpyFile(scratch, shape, np.uint8)

    def paste(self, index: int, window: Window, values: np.ndarray) -> None:
        if isinstance(self._store, NpyFile):
            self._store.paste(index, window, values[None])
        else:
            self._store[index][window.slices] = values

    def slices(self) -> tuple[ImageSource, ...]:
        if not isinstance(self._store, NpyFile):
            return tuple(ArraySource(plane) for plane in self._store)
        layout, load = Layout("ZYX", self._shape), map_npy(self._scratch)
        return layout.stack(
            lambda at: ArrayFileSource(self._scratch, load, np.dtype(np.uint8), layout, at)
        ).slices
