"""Arrays of any number of axes, in memory or in a file, as lazy sources."""

import math
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.errors import InputError, option
from labelfield.images.files import (
    MAX_DECODED_PIXELS,
    blocks_under,
    check_length,
    copy_overlap,
    reading,
    recent_blocks,
)
from labelfield.images.layout import BAND_AXES, Layout
from labelfield.images.source import ArraySource, ImageSource, Stack, native
from labelfield.images.tiles import Window
from labelfield.images.views import Converted

Sides = Sequence[int]
ReadBox = Callable[[Window], np.ndarray]
"""Reads a window that has a start and a stop along every stored axis. It can be pickled."""


def lazy_stack(origin: Path | str, read_box: ReadBox, dtype: np.dtype, layout: Layout) -> Stack:
    """The stack in an array that is read only when asked for. `origin` is its file, or else its name."""
    layout.check(origin)
    if dtype.kind not in "biuf":
        raise InputError(f"{origin}: its values are {dtype}, not real numbers")
    has_depth = any(layout.axes[axis] == "Z" for axis in layout.slice_axes)
    slices: list[ImageSource] = []
    for position in np.ndindex(layout.slice_shape[:-1] if has_depth else layout.slice_shape):
        frame = _Frame(origin, read_box, dtype, layout, position)
        slices += map(frame.plane, range(frame.shape[0])) if has_depth else [frame]
    return layout.stack(str(origin), slices)


class _Frame(ImageSource):
    """The image or volume at one `position` along an array's first slice axes."""

    def __init__(
        self,
        origin: Path | str,
        read_box: ReadBox,
        dtype: np.dtype,
        layout: Layout,
        position: tuple[int, ...],
    ) -> None:
        self.name, self.path = str(origin), origin if isinstance(origin, Path) else None
        self.shape, self.dtype = (*layout.slice_shape[len(position) :], *layout.image_shape), native(dtype)
        self._read_box, self._layout, self._position = read_box, layout, position

    def read(self, window: Window | None = None) -> np.ndarray:
        window, layout = window or self.bounds, self._layout
        starts, stops = [0] * len(layout.shape), list(layout.shape)
        spans = [*(slice(index, index + 1) for index in self._position), *window.slices]
        for axis, span in zip(layout.slice_axes + layout.among("Y") + layout.among("X"), spans, strict=True):
            starts[axis], stops[axis] = span.start, span.stop
        with reading(self.name):
            # A copy lets go of a memory map, which frees its pages.
            pixels = np.array(layout.arranged(self._read_box(Window(*starts, *stops))), self.dtype, order="C")
        return pixels.reshape(*window.shape, self.bands)


def from_mapped(load: Callable[[], np.ndarray]) -> ReadBox:
    """Read boxes of the array that `load` maps into memory."""
    return partial(_box_of_loaded, load)


def from_raw(path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> ReadBox:
    """Read boxes of an array that lies uncompressed in a file, from the byte `offset`."""
    check_length(path, offset + math.prod(shape) * dtype.itemsize)
    return from_mapped(partial[np.ndarray](np.memmap, path.absolute(), dtype, "r", offset, shape))


def _box_of_loaded(load: Callable[[], np.ndarray], box: Window) -> np.ndarray:
    return load()[box.slices]


class Chunked:
    """Reads boxes of a compressed file by whole chunks, which are kept, so that each is decoded once.

    Chunks smaller than `least` along an axis are read together.
    """

    def __init__(
        self, path: Path, read_box: ReadBox, shape: Sides, chunk: Sides, dtype: np.dtype, least: Sides = ()
    ) -> None:
        chunk = [side * math.ceil(wanted / side) for side, wanted in zip_longest(chunk, least, fillvalue=1)]
        if math.prod(map(min, chunk, shape, strict=True)) > MAX_DECODED_PIXELS:
            raise InputError(f"{path}: its chunks hold over {MAX_DECODED_PIXELS:,} values; save smaller ones")
        self._read_box, self._bounds, self._chunk, self._dtype = read_box, Window.whole(shape), chunk, dtype
        # A Zarr folder does not show that a chunk was written again, so openings share no chunks.
        self._key = secrets.token_hex(16)

    def __call__(self, box: Window) -> np.ndarray:
        values = np.empty(box.shape, self._dtype)
        for index, place in blocks_under(box, self._chunk):
            decode = partial(self._read_box, place.overlap(self._bounds))
            copy_overlap(recent_blocks.get((self._key, index), decode), place, values, box)
        return values


def open_array(array: Any, name: str, axes: str | None) -> Stack:
    """The stack in a NumPy array, or in a lazy one that is sliced like it, as those of Dask and Zarr are."""
    if not (isinstance(getattr(array, "dtype", None), np.dtype) and hasattr(array, "__getitem__")):
        array = np.asanyarray(array)
    layout = Layout(_axes_of_array(name, tuple(array.shape), axes), tuple(array.shape))
    # Dask tells the type of its chunks in `_meta`.
    is_masked = np.ma.is_masked(array) or np.ma.isMaskedArray(getattr(array, "_meta", None))
    if isinstance(array, np.ndarray) and not is_masked and not layout.slice_axes and array.size:
        return layout.stack(name, [ArraySource(layout.arranged(np.asarray(array)), name)])
    stack = lazy_stack(name, partial(_values, array), array.dtype, layout)
    if is_masked and array.dtype.kind != "f":
        masks = lazy_stack(name, partial(_unmasked, array), np.dtype(bool), layout).slices
        for image, unmasked in zip(stack.slices, masks, strict=True):
            image.valid = Converted(unmasked, partial(np.max, axis=-1, keepdims=True))
    return stack


def _axes_of_array(name: str, shape: tuple[int, ...], given: str | None) -> str:
    if given is not None and len(shape) != 2:
        has_bands = len(shape) == len(given) + 1 and not set(given) & set(BAND_AXES) and shape[-1] <= 4
        if len(given) + has_bands != len(shape):
            raise InputError(f"{name}: {option('axes', given)} does not fit its shape, {shape}")
        return given + "C" * has_bands
    if len(shape) not in (2, 3):
        raise InputError(
            f"{name}: expected numbers as height x width or height x width x bands, got shape {shape}; "
            f"name any other axes with {option('axes')}"
        )
    if len(shape) == 3 and shape[0] in (1, 3, 4) and min(shape[1:]) > 16:
        raise InputError(
            f"{name}: shape {shape} has its bands first; give height x width x bands, "
            f"or name the axes with {option('axes')}"
        )
    return "YXC"[: len(shape)]


def box_of(array: Any, box: Window) -> np.ndarray:
    """A window on an array of NumPy, Dask or Zarr."""
    part = array[box.slices]
    return np.asanyarray(part.compute() if hasattr(part, "compute") else part)


def _values(array: Any, box: Window) -> np.ndarray:
    part = box_of(array, box)
    return np.ma.filled(part, np.nan) if part.dtype.kind == "f" else np.ma.getdata(part)


def _unmasked(array: Any, box: Window) -> np.ndarray:
    return ~np.ma.getmaskarray(box_of(array, box))
