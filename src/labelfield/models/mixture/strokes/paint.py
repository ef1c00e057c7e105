"""The strokes themselves, which a model keeps so that it never contradicts them."""

import hashlib
from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.features.graph import Superpixels
from labelfield.models.mixture.statistics import Patch
from labelfield.regions.pooling import count_labels
from labelfield.runtime.records import stored_as

_CERTAINTY = np.float32(60)
"""What a superpixel that is painted all over gains. The CRF's edges together cannot outweigh it."""


@stored_as("painted_tile")
@dataclass(frozen=True)
class PaintedTile:
    """The strokes on one tile. Its image is known by its size and by the checksum of the tile's pixels."""

    grid: tuple[int, ...]
    window: tuple[int, ...]
    checksum: str
    png: np.ndarray
    """The bytes of the mask."""

    @classmethod
    def of(cls, patch: Patch) -> PaintedTile:
        image, core = patch.sample.image, patch.tile.core
        png = cv2.imencode(".png", np.ascontiguousarray(patch.sample.read_mask(core)))[1]
        return cls(tuple(image.grid), tuple(core), _checksum(image, core), png)


@stored_as("strokes")
@dataclass(frozen=True)
class Strokes:
    tiles: tuple[PaintedTile, ...]
    recognised: np.ndarray | None
    """(L, L): how many held-out strokes of each class were taken for each class; None without validation."""

    def mask(self, image: ImageSource, window: Window | None) -> np.ndarray | None:
        """What was painted on a window of this very image; None if nothing was."""
        window, mask, checksum = window or image.bounds, None, cache(partial(_checksum, image))
        for tile in self.tiles:
            core = Window(*tile.window)
            shared = core.overlap(window)
            if tile.grid == image.grid and min(shared.shape) > 0 and tile.checksum == checksum(core):
                mask = np.full(window.shape, UNLABELLED, np.uint8) if mask is None else mask
                painted = np.asarray(cv2.imdecode(tile.png, cv2.IMREAD_UNCHANGED))
                mask[shared.within(window).slices] = painted[shared.within(core).slices]
        return mask


def log_prior_of_mask(mask: np.ndarray, superpixels: Superpixels, class_count: int) -> np.ndarray:
    numbers, count = superpixels.numbers, len(superpixels.centres)
    return log_prior_of_paint(
        count_labels(mask, numbers, count, class_count), np.bincount(numbers.ravel(), minlength=count)
    )


def log_prior_of_paint(counts: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(N, L): what holds superpixels of these `areas` (N,) to their painted pixels (N, L)."""
    return _CERTAINTY * counts / np.maximum(areas, 1, dtype=np.float32)[:, None]


def honour(labelling: Labelling, mask: np.ndarray) -> None:
    """Give the painted pixels their paint, in place."""
    is_painted = mask != UNLABELLED
    labelling.labels[is_painted] = mask[is_painted]
    if labelling.probabilities is not None:
        labelling.probabilities[is_painted] = np.eye(labelling.probabilities.shape[-1])[mask[is_painted]]


def _checksum(image: ImageSource, window: Window) -> str:
    return hashlib.sha256(np.ascontiguousarray(image.read(window)).data).hexdigest()
