"""Which labels are held out together, so that later stages learn from scores like those of new images."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from labelfield.learning.folds import deal_folds, too_rare_to_hold_out
from labelfield.models.mixture.statistics import LabelStatistics

_MAIN_SOURCE = 0.1
_BLOCKS = 4


class Folds(NamedTuple):
    total: int
    by_patch: np.ndarray
    divided: np.ndarray
    """True for a patch that cannot be spared whole. Its blocks are held out in turn."""

    def of(self, patch: int, shape: tuple[int, ...]) -> np.ndarray:
        """(H, W) uint8: the fold of each pixel of a patch."""
        blocks = _BLOCKS if self.divided[patch] else 1
        down, across = (np.arange(side) * blocks // side for side in shape)
        folds = (self.by_patch[patch] + 2 * np.arange(blocks)[:, None] + np.arange(blocks)) % self.total
        return folds.astype(np.uint8)[:, across][down]


def assign_folds(statistics: LabelStatistics, total: int) -> Folds:
    """Deal whole images or blocks of slices to the folds, or their tiles if there are too few."""
    images = [(sample.block, sample.block is None and id(sample)) for sample, _ in statistics.patches]
    tiles = _numbered([(image, patch.tile) for image, patch in zip(images, statistics.patches, strict=True)])
    groups = _numbered(images) if len(set(images)) >= total else tiles
    by_patch = deal_folds(total, np.unique(groups))[groups]
    crowded = too_rare_to_hold_out(statistics.counts, by_patch, total)[by_patch]
    by_tile = np.zeros_like(statistics.counts)
    np.add.at(by_tile, tiles, statistics.counts)
    is_source = crowded & (by_tile[tiles] > _MAIN_SOURCE * statistics.counts.sum(axis=0))
    return Folds(total, by_patch, is_source.any(axis=1) | (tiles.max() + 1 < total))


def _numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """Equal keys get the same number, from 0 in the order in which they first come."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
