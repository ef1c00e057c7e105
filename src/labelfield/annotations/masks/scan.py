"""The values in a mask: counted once, block by block, and later looked up as classes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labelfield.annotations.dataset import BLOCK_SIDE, Sample
from labelfield.annotations.image_checks import size_of
from labelfield.classes import UNLABELLED, Colour
from labelfield.errors import InputError
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window, cut_tiles

# A pixel's key is its value, its colour packed into one number, or one of these.
NO_DATA, TRANSPARENT = -(2**62), -(2**62) + 1
# Far more than classes, yet few enough to stop early on a photograph.
_MAX_KEYS = 2**17


@dataclass(frozen=True)
class MaskScan:
    """Which keys a mask holds, how often and where."""

    source: ImageSource
    counts: Counter[int]
    blocks: tuple[tuple[Window, np.ndarray], ...]

    @property
    def is_rgb(self) -> bool:
        return self.source.shape[2] >= 3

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

    def sample(self, stem: str, image: ImageSource, labels: Mapping[int, int]) -> Sample:
        """The sample whose mask gives each key its class index in `labels`, or else none."""
        keys = np.array(sorted(self.counts))
        table = np.array([labels.get(key, UNLABELLED) for key in keys.tolist()], np.uint8)
        known = keys[table != UNLABELLED]
        labelled = tuple(block for block, held in self.blocks if not set(known).isdisjoint(held))
        everywhere = len(labelled) == len(self.blocks)
        return Sample(
            stem, image, _LookedUp(self.source, keys, table), labelled=None if everywhere else labelled
        )


def scan_mask(mask: ImageSource, image: ImageSource | None = None) -> MaskScan:
    """Count the keys of a mask, after checking it against its image."""
    if image is not None and mask.shape[:2] != image.shape[:2]:
        raise InputError(
            f"{mask.name}: the mask is {size_of(mask.shape)}, but {image.name} is {size_of(image.shape)}"
        )
    bands = mask.shape[2] - mask.has_alpha
    if bands != 1 and (bands, mask.dtype) != (3, np.uint8):
        raise InputError(
            f"{mask.name}: a mask needs one band or 8-bit RGB, but this has {bands} bands of {mask.dtype}"
        )
    counts: Counter[int] = Counter()
    blocks = []
    for block, _ in cut_tiles(mask.grid, BLOCK_SIDE):
        keys = read_keys(mask, block).ravel()
        # Masks are long runs of one value, so it is quicker to sort the runs than the pixels.
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        held, run_keys = np.unique(keys[starts], return_inverse=True)
        sizes = np.bincount(run_keys, np.diff(starts, append=keys.size)).astype(np.int64)
        counts.update(dict(zip(held.tolist(), sizes.tolist(), strict=True)))
        blocks.append((block, held))
        if len(counts) > _MAX_KEYS:
            raise InputError(
                f"{mask.name}: it holds over {_MAX_KEYS:,} values, so it is not a mask of classes"
            )
    return MaskScan(mask, counts, tuple(blocks))


def read_keys(mask: ImageSource, window: Window | None) -> np.ndarray:
    pixels = mask.read(None if window == mask.bounds else window)
    missing, keys = mask.missing(pixels), pixels[..., 0]
    if mask.shape[2] >= 3:
        keys = keys.astype(np.int32) << 16 | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2]
    if keys.dtype.kind == "f":
        keys = keys if missing is None else np.where(missing, 0, keys)
        if (keys != np.rint(keys)).any() or np.abs(keys).max() >= 2.0**53:
            raise InputError(
                f"{mask.name}: a mask needs whole numbers, but this holds fractions or huge values"
            )
        keys = keys.astype(np.int64)
    if mask.has_alpha:
        keys = np.where(pixels[..., -1] == 0, TRANSPARENT, keys.astype(np.int64))
    return keys if missing is None else np.where(missing, NO_DATA, keys.astype(np.int64))


@dataclass(frozen=True, eq=False)
class _LookedUp:
    source: ImageSource
    keys: np.ndarray
    labels: np.ndarray

    def __call__(self, window: Window | None) -> np.ndarray:
        keys = read_keys(self.source, window)
        return self._look_up(np.arange(256)).take(keys) if keys.dtype == np.uint8 else self._look_up(keys)

    def _look_up(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.labels[places], np.uint8(UNLABELLED))
