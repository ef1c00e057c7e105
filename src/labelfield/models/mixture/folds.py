"""Which labels are held out together, so that later stages learn from scores like those of new images."""

from itertools import pairwise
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
    """Deal whole images to the folds, or tiles if there are too few images."""
    starts = [one.sample is not before.sample for before, one in pairwise(statistics.patches)]
    groups = np.cumsum([0, *starts] if sum(starts) + 1 >= total else [0] + [1] * len(starts))
    by_patch = deal_folds(total, np.unique(groups))[groups]
    crowded = too_rare_to_hold_out(statistics.counts, by_patch, total)[by_patch]
    is_source = crowded & (statistics.counts > _MAIN_SOURCE * statistics.counts.sum(axis=0))
    return Folds(total, by_patch, is_source.any(axis=1) | (len(by_patch) < total))
