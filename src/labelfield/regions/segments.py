"""Segments, the connected runs of one label, and how well two segmentations agree (He et al. 2006, 5.3)."""

import numpy as np


def connected_segments(labels: np.ndarray) -> np.ndarray:
    """Number the 4-connected runs of equal `labels` (H, W) from 0, in reading order, as int32."""
    from skimage.measure import label

    return label(labels.astype(np.int32), background=-1, connectivity=1).astype(np.int32) - 1


def pair_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The share of pixel pairs that two arrays of segment numbers both join or both part (the Rand index).

    The contingency table gives it exactly, so no pairs are sampled.
    """
    if first.size < 2:
        return 1.0
    both = first.astype(np.int64) * (int(second.max()) + 1) + second
    disputed = _joined_pairs(first) + _joined_pairs(second) - 2 * _joined_pairs(both)
    return 1 - disputed / (first.size * (first.size - 1) / 2)


def _joined_pairs(segments: np.ndarray) -> float:
    sizes = np.unique_counts(segments).counts.astype(np.float64)
    return float(sizes @ (sizes - 1)) / 2
