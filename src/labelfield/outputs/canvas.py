"""Somewhere to put the results of tiles as they arrive, which is on disk when memory would not do."""

import math
from pathlib import Path

import numpy as np
from numpy.lib.format import dtype_to_descr, write_array_header_1_0
from numpy.typing import DTypeLike

from labelfield.images.arrays import open_array
from labelfield.images.containers.npy import open_npy
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

_MAX_BYTES_IN_MEMORY = 64 * 2**20
# Rows up to this long are quicker read, changed and written together than written one by one.
_SHORT_ROW_BYTES = 8192


class NpyFile:
    """A .npy file of zeros whose last two axes are height and width, filled a window at a time.

    A file that is already there keeps its values, so that an interrupted run can go on.
    """

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._path, self._dtype = path, np.dtype(dtype)
        self._height, self._width = shape[-2:]
        path.parent.mkdir(exist_ok=True)
        path.touch()
        with path.open("r+b") as stream:
            header = {"descr": dtype_to_descr(self._dtype), "fortran_order": False, "shape": shape}
            write_array_header_1_0(stream, header)
            self._start = stream.tell()
            stream.truncate(self._start + math.prod(shape) * self._dtype.itemsize)

    def paste(self, first_plane: int, window: Window, planes: np.ndarray) -> None:
        """Write `planes` (n, height, width) into a 2-D window of consecutive planes."""
        row_bytes = self._width * self._dtype.itemsize
        # Writing through a memory map would turn a full disk into a crash instead of an error.
        with self._path.open("r+b") as stream:
            for number, plane in enumerate(planes, first_plane):
                top = stream.seek(self._start + (number * self._height + window.top) * row_bytes)
                if row_bytes <= _SHORT_ROW_BYTES:
                    rows = np.empty((len(plane), self._width), self._dtype)
                    stream.readinto(rows.data)
                    rows[:, window.left : window.right] = plane
                    stream.seek(top)
                    stream.write(rows.data)
                    continue
                for row, values in enumerate(np.ascontiguousarray(plane, self._dtype)):
                    stream.seek(top + row * row_bytes + window.left * self._dtype.itemsize)
                    stream.write(values.data)


class Canvas:
    """Slices of zeros, (..., height, width), which go to the file `path` if large or wanted `on_disk`."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], dtype: DTypeLike, bands: int = 1, on_disk: bool = False
    ) -> None:
        stored = (*shape[:-2], bands, *shape[-2:])
        self._path, self._bands = path, bands
        self.is_on_disk = on_disk or math.prod(stored) * np.dtype(dtype).itemsize > _MAX_BYTES_IN_MEMORY
        self._store = NpyFile(path, stored, dtype) if self.is_on_disk else np.zeros(stored, dtype)

    def paste(self, index: int, window: Window, values: np.ndarray) -> None:
        """Fill a 2-D window of slice `index`, or a 3-D window of the volume that starts at that slice.

        `values` has the window's shape, and then the bands if there are several.
        """
        first = index + (window.start[0] if len(window.shape) == 3 else 0)
        in_plane = Window(window.top, window.left, window.bottom, window.right)
        slices = np.moveaxis(values.reshape(-1, *in_plane.shape, self._bands), -1, 1)
        if isinstance(self._store, NpyFile):
            self._store.paste(first * self._bands, in_plane, slices.reshape(-1, *in_plane.shape))
        else:
            self._store[first : first + len(slices), :, *in_plane.slices] = slices

    def slices(self) -> tuple[ImageSource, ...]:
        """Lazy views of the slices, if `shape` has three axes."""
        if isinstance(self._store, NpyFile):
            return open_npy(self._path, "ZCYX").slices
        return open_array(self._store, "result", "ZCYX").slices
