"""What all image files share: limits, errors that name the file, and a store of decoded blocks."""

import importlib
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from types import ModuleType

import numpy as np

from labelfield.errors import InputError
from labelfield.images.tiles import Window

MAX_PIXELS = 2**36
"""In one image or slice: 262,144 a side."""
MAX_DECODED_PIXELS = 2**30
"""In what can only be decoded in one piece (a PNG, a JPEG, one strip of a TIFF): 32,768 a side."""
MAX_SIDE = 2**22
MAX_BANDS = 1024
MAX_SLICES = 100_000
JPEG_2000_SIGNATURES = (b"\0\0\0\x0cjP", b"\xffO\xffQ")

# Enough for a row of windows across a large striped TIFF, so that each strip is decoded once.
_KEPT_BYTES = 256 * 2**20
# However large they are, an image and its mask are both kept while their windows are read in turn.
_KEPT_BLOCKS = 2


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Report whatever goes wrong in a decoder, which may raise anything, as a fault of the file."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise MemoryError(f"reading {path}") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it may be damaged or truncated ({error})"
        raise InputError(f"{path}: cannot read the image: {cause}") from error


def check_size(path: Path | str, shape: Sequence[int], decoded_pixels: int = 0) -> None:
    """Refuse an image beyond the limits. `decoded_pixels` must be decoded at once to read any part of it."""
    height, width, bands = shape[-3:]
    if not (0 < height * width <= MAX_PIXELS and max(height, width) <= MAX_SIDE and 0 < bands <= MAX_BANDS):
        raise InputError(
            f"{path}: {width} x {height} pixels of {bands} bands is outside the limits "
            f"of 1 to {MAX_PIXELS:,} pixels, {MAX_SIDE:,} a side and {MAX_BANDS:,} bands"
        )
    if decoded_pixels > MAX_DECODED_PIXELS:
        raise InputError(
            f"{path}: {decoded_pixels:,} pixels would be decoded at once and the limit is "
            f"{MAX_DECODED_PIXELS:,}; save the image as a tiled TIFF"
        )


def check_length(path: Path, needed_bytes: int) -> None:
    """Refuse a file that is shorter than its header says."""
    if path.stat().st_size < needed_bytes:
        raise InputError(f"{path}: cannot read the image: it is truncated")


def extra_module(name: str, extra: str, needed_for: Path | str) -> ModuleType:
    """A library of one of our extras, imported when a file turns out to need it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{needed_for}: this needs the {extra} extra: pip install 'labelfield[{extra}]'"
        ) from error


def blocks_under(window: Window, step: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Window]]:
    """The index and the extent of each block that a window meets, in a grid of blocks of shape `step`."""
    spans = zip(window.start, window.stop, step, strict=True)
    for index in product(*(range(start // size, math.ceil(stop / size)) for start, stop, size in spans)):
        corner = [number * size for number, size in zip(index, step, strict=True)]
        yield index, Window(*corner, *(start + size for start, size in zip(corner, step, strict=True)))


def copy_overlap(block: np.ndarray, place: Window, out: np.ndarray, window: Window) -> None:
    """Copy what the `block` at `place` shares with `window` into `out`, which holds that window."""
    shared = place.overlap(window)
    out[shared.within(window).slices] = block[shared.within(place).slices]


def version(path: Path) -> tuple[int, int, int]:
    """A value that changes when the file is written again."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Block:
    def __init__(self) -> None:
        self.decoding = threading.Lock()
        self.pixels: np.ndarray | None = None
        self.counted_bytes = 0


class _RecentBlocks:
    """The blocks decoded last, so that windows which share one do not each decode it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks: OrderedDict[Hashable, _Block] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """The block known as `key`, which the caller must not change."""
        with self._lock:
            block = self._blocks.setdefault(key, _Block())
            self._blocks.move_to_end(key)
        with block.decoding:
            if block.pixels is None:
                block.pixels = decode()
                self._count(key, block, block.pixels.nbytes)
            return block.pixels

    def _count(self, key: Hashable, block: _Block, size: int) -> None:
        with self._lock:
            if self._blocks.get(key) is block:
                block.counted_bytes = size
                self._bytes += size
            while self._bytes > _KEPT_BYTES and len(self._blocks) > _KEPT_BLOCKS:
                self._bytes -= self._blocks.popitem(last=False)[1].counted_bytes


recent_blocks = _RecentBlocks()
