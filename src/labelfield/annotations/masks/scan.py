"""The values in a mask: counted once, block by block, and later looked up as classes or objects.

A pixel's key is its value, its colour packed into one number, `NO_DATA` or `TRANSPARENT`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.annotations.dataset import MaskReader, Sample, blocks_of
from labelfield.classes import UNLABELLED, Colour
from labelfield.errors import InputError
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

NO_DATA, TRANSPARENT = -(2**62), -(2**62) + 1
# More than the objects of any mask, yet few enough to stop early on a large photograph.
_MAX_KEYS = 2**20
_ROUNDING = 1e-3  # NIfTI writers may store whole numbers with a slope that is not exact.


@dataclass(frozen=True)
class MaskScan:
    """Which keys a mask holds, how often and where."""

    source: ImageSource
    counts: Counter[int]
    blocks: tuple[tuple[Window, np.ndarray], ...]
    runs: Counter[int]
    """In how many runs along the rows each key lies."""

    @property
    def is_rgb(self) -> bool:
        return self.source.bands >= 3

    @property
    def keys(self) -> list[int]:
        """The keys of the pixels that hold a value."""
        return [key for key in self.counts if key > TRANSPARENT]

    def colour(self, key: int) -> Colour:
        """How a viewer shows a key."""
        palette = self.source.palette
        if self.is_rgb:
            return key >> 16, key >> 8 & 255, key & 255
        red, green, blue = palette[key].tolist() if palette is not None and key < len(palette) else [key] * 3
        return red, green, blue

    def blocks_with(self, keys: Iterable[int]) -> list[Window]:
        wanted = set(keys)
        return [block for block, held in self.blocks if not wanted.isdisjoint(held.tolist())]

    def reader(self, numbers: Mapping[int, int], otherwise: np.integer) -> MaskReader:
        """Reads each key as its entry in `numbers`, or else as `otherwise`, whose type the result has."""
        keys = sorted(self.counts)
        table = np.array([numbers.get(key, otherwise) for key in keys], otherwise.dtype)
        return partial(_read_numbers, self.source, np.array(keys), table, otherwise)

    def sample(self, stem: str, image: ImageSource, labels: Mapping[int, int]) -> Sample:
        """The sample whose mask gives each key its class index in `labels`, or else none."""
        mask = self.reader(labels, np.uint8(UNLABELLED))
        known = {key for key in self.counts if labels.get(key, UNLABELLED) != UNLABELLED}
        blocks = self.blocks_with(known)
        if len(image.grid) == 3 and len(known) < len(self.counts):
            slices = (part for block in blocks for part in labelled_slices(mask(block) != UNLABELLED, block))
            return Sample(stem, image, mask, labelled=tuple(slices))
        return Sample(stem, image, mask, labelled=None if len(blocks) == len(self.blocks) else tuple(blocks))


def scan_mask(mask: ImageSource) -> MaskScan:
    bands = mask.bands - mask.has_alpha
    if bands != 1 and (bands, mask.dtype) != (3, np.uint8):
        raise InputError(
            f"{mask.name}: a mask needs one band or 8-bit RGB, but this has {bands} bands of {mask.dtype}"
        )
    counts: Counter[int] = Counter()
    runs: Counter[int] = Counter()
    blocks = []
    for block in blocks_of(mask.grid):
        keys = read_keys(mask, block).ravel()
        # Masks are long runs of one value, so it is quicker to sort the runs than the pixels.
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        held, run_keys = np.unique(keys[starts], return_inverse=True)
        sizes = np.bincount(run_keys, np.diff(starts, append=keys.size)).astype(np.int64)
        counts.update(dict(zip(held.tolist(), sizes.tolist(), strict=True)))
        runs.update(dict(zip(held.tolist(), np.bincount(run_keys).tolist(), strict=True)))
        blocks.append((block, held))
        if len(counts) > _MAX_KEYS:
            raise InputError(f"{mask.name}: it holds over {_MAX_KEYS:,} values, so it is not a mask")
    return MaskScan(mask, counts, tuple(blocks), runs)


def read_keys(mask: ImageSource, window: Window | None) -> np.ndarray:
    pixels = mask.read(None if window == mask.bounds else window)
    missing, keys = mask.missing(pixels, window), pixels[..., 0]
    if mask.bands >= 3:
        keys = keys.astype(np.int32) << 16 | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2]
    if keys.dtype.kind == "f":
        keys = keys if missing is None else np.where(missing, 0, keys)
        if np.abs(keys - np.rint(keys)).max() > _ROUNDING or np.abs(keys).max() >= 2.0**53:
            raise InputError(f"{mask.name}: a mask needs whole numbers, not fractions or huge values")
        keys = np.rint(keys).astype(np.int64)
    if mask.has_alpha:
        keys = np.where(pixels[..., -1] == 0, TRANSPARENT, keys.astype(np.int64))
    return keys if missing is None else np.where(missing, NO_DATA, keys.astype(np.int64))


def labelled_slices(known: np.ndarray, block: Window) -> Iterator[Window]:
    """Cover the `known` voxels of a block with flat windows, taking the fullest slice of any axis first."""
    counts = [known.sum(axis=across) for across in ((1, 2), (0, 2), (0, 1))]
    while counts[0].any():
        axis = int(np.argmax([along.max() for along in counts]))
        position = int(counts[axis].argmax())
        plane, edges = np.moveaxis(known, axis, 0)[position], [(position, position + 1)] * 3
        for place, other in enumerate(other for other in range(3) if other != axis):
            taken = plane.sum(axis=1 - place)
            counts[other] -= taken
            first, last = np.flatnonzero(taken)[[0, -1]].tolist()
            edges[other] = first, last + 1
        counts[axis][position], plane[...] = 0, False
        yield Window(*(np.transpose(edges) + block.start).ravel().tolist())


def _read_numbers(
    mask: ImageSource, keys: np.ndarray, numbers: np.ndarray, otherwise: np.integer, window: Window | None
) -> np.ndarray:
    def look_up(found: np.ndarray) -> np.ndarray:
        places = np.searchsorted(keys, found).clip(max=len(keys) - 1)
        return np.where(keys[places] == found, numbers[places], otherwise)

    found = read_keys(mask, window)
    return look_up(np.arange(256)).take(found) if found.dtype == np.uint8 else look_up(found)
