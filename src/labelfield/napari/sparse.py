"""An array that is mostly zero, so that a volume of any size can be painted. This knows no Qt or napari."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from labelfield.images.files import blocks_under, copy_overlap
from labelfield.images.tiles import Window

_MOST_DENSE_VALUES = 2**24
_FLAT_BLOCK, _DEEP_BLOCK = (256, 256), (16, 64, 64)


class SparseArray:
    """Keeps only the blocks that hold anything. It takes integers and slices, or an array for each axis.

    A block is replaced, never changed, so a copy costs little and can be read by another thread.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, np.dtype(dtype), len(shape), math.prod(shape)
        self.block_shape = _FLAT_BLOCK if self.ndim == 2 else (1,) * (self.ndim - 3) + _DEEP_BLOCK
        self.blocks: dict[Window, np.ndarray] = {}
        """By their places, which may reach past the array's edge."""

    @classmethod
    def copy_of(cls, array: Any) -> Self:
        copy = cls(tuple(array.shape), array.dtype)
        if isinstance(array, SparseArray):
            copy.blocks = dict(array.blocks)
        else:
            copy[...] = array
        return copy

    def any(self) -> bool:
        return bool(self.blocks)

    def max(self) -> int:
        return max((int(block.max()) for block in self.blocks.values()), default=0)

    def boxes(self) -> Iterator[Window]:
        """For each block, the smallest window around what it holds."""
        axes = range(self.ndim)
        for place, block in sorted(self.blocks.items(), key=lambda item: item[0]):
            used = [np.flatnonzero(block.any(axis=tuple({*axes} - {axis}))) for axis in axes]
            edges = [one[0] for one in used] + [one[-1] + 1 for one in used]
            yield Window(*np.add(edges, place.start * 2).tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        box, inside = self._box(key)
        return self._read(box)[inside]

    def __setitem__(self, key: Any, values: Any) -> None:
        box, inside = self._box(key)
        region = self._read(box)
        region[inside] = values
        for _, place in blocks_under(box, self.block_shape):
            if place in self.blocks or region[place.overlap(box).within(box).slices].any():
                block = (
                    self.blocks[place].copy() if place in self.blocks else np.zeros(place.shape, self.dtype)
                )
                copy_overlap(region, box, block, place)
                self.blocks[place] = block
                if not block.any():
                    del self.blocks[place]

    def _read(self, box: Window) -> np.ndarray:
        region = np.zeros(box.shape, self.dtype)
        for place, block in self.blocks.items():
            if place.meets(box):
                copy_overlap(block, place, region, box)
        return region

    def _box(self, key: Any) -> tuple[Window, tuple[Any, ...]]:
        """The window around what a key selects, and the same key for that window alone."""
        parts = list(key) if isinstance(key, tuple) else [key]
        gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - gap - len(parts[gap + 1 :]))
        starts, stops, inside = [], [], []
        for part, length in zip(parts, self.shape, strict=True):
            chosen = np.arange(length)[part]
            starts.append(int(chosen.min()) if chosen.size else 0)
            stops.append(int(chosen.max()) + 1 if chosen.size else 0)
            inside.append(slice(None, None, part.step) if isinstance(part, slice) else chosen - starts[-1])
        return Window(*starts, *stops), tuple(inside)


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray | SparseArray:
    """The data of an empty layer. A small one gets NumPy's, which every other plugin can take."""
    return np.zeros(shape, dtype) if math.prod(shape) <= _MOST_DENSE_VALUES else SparseArray(shape, dtype)
