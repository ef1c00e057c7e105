"""How well labels agree with the truth."""

from dataclasses import dataclass

import numpy as np


def confusion(
    truth: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts (truth, prediction). Entries where either is not a class, such as 255, are left out."""
    cells = truth.ravel().astype(np.uint16) << 8 | predicted.ravel().astype(np.uint16)
    return np.bincount(cells, weights, 1 << 16).reshape(256, 256)[:classes, :classes].copy()


@dataclass(frozen=True)
class Agreement:
    """The usual figures of a confusion matrix, as fractions."""

    table: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.table) / self.table.sum())

    @property
    def iou(self) -> np.ndarray:
        """Intersection over union for each class; NaN for one that the truth does not hold."""
        hits, truths = np.diag(self.table), self.table.sum(axis=1)
        return hits / np.where(truths > 0, truths + self.table.sum(axis=0) - hits, np.nan)

    @property
    def area_bias(self) -> np.ndarray:
        """Each class's predicted area over its true area; NaN for one that the truth does not hold."""
        truths = self.table.sum(axis=1)
        return self.table.sum(axis=0) / np.where(truths > 0, truths, np.nan)

    @property
    def miou(self) -> float:
        return float(np.nanmean(self.iou))
