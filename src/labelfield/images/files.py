"""What all image files share: limits, errors that name the file, and a store of decoded blocks."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from labelfield.errors import InputError

MAX_PIXELS = 2**36
"""In one image or slice: 262,144 a side."""
MAX_DECODED_PIXELS = 2**30
"""In what can only be decoded in one piece (a PNG, a JPEG, one strip of a TIFF): 32,768 a side."""
MAX_BANDS = 1024

# Enough for a row of windows across a large striped TIFF, so that each strip is decoded once.
_KEPT_BYTES = 256 * 2**20
# However large they are, an image and its mask are both kept while their windows are read in turn.
_KEPT_BLOCKS = 2


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in a decoder, which may raise anything, as a fault of the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or truncated ({error})"
        raise InputError(f"{path}: cannot read the image: {cause}") from error


def check_size(path: Path, shape: tuple[int, int, int], decoded_pixels: int = 0) -> None:
    """Refuse an image beyond the limits. `decoded_pixels` must be decoded at once to read any part of it."""
    height, width, bands = shape
    if not (0 < height * width <= MAX_PIXELS and 0 < bands <= MAX_BANDS):
        raise InputError(
            f"{path}: {width} x {height} pixels of {bands} bands is outside the limits "
            f"of 1 to {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands"
        )
    if decoded_pixels > MAX_DECODED_PIXELS:
        raise InputError(
            f"{path}: {decoded_pixels:,} pixels would be decoded at once and the limit is "
            f"{MAX_DECODED_PIXELS:,}; save the image as a tiled TIFF"
        )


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
