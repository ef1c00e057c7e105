"""Histograms of pixel features in superpixels, on bins that are fixed at training."""

import numpy as np

from labelfield.runtime.compiled import kernel


def fit_bin_edges(samples: np.ndarray, bins: int) -> np.ndarray:
    """The inner edges (D, bins − 1) that share `samples` (D, n) equally among each feature's bins."""
    return np.ascontiguousarray(np.quantile(samples, np.arange(1, bins) / bins, axis=1).T, np.float32)


@kernel
def quantise(planes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The uint8 bin of each value of `planes` (D, H, W). Counting edges vectorises; a search would not."""
    codes = np.zeros(planes.shape, np.uint8)
    for d in range(len(planes)):
        values, bins = planes[d].ravel(), codes[d].ravel()
        for edge in edges[d]:
            for i in range(len(values)):
                bins[i] += np.uint8(values[i] > edge)
    return codes


@kernel
def count_codes(codes: np.ndarray, superpixels: np.ndarray, count: int, bins: int) -> np.ndarray:
    """The pixels (count, D, bins) that each superpixel has in each bin of each plane of `codes`."""
    counts = np.zeros((count, len(codes), bins), np.float32)
    for y in range(superpixels.shape[0]):
        for x in range(superpixels.shape[1]):
            own = counts[np.uint32(superpixels[y, x])]
            for d in range(len(codes)):
                own[d, codes[d, y, x]] += np.float32(1)
    return counts


def cumulative_shares(counts: np.ndarray) -> np.ndarray:
    """Histograms (..., D, bins), normalised and summed from the left, as vectors (..., D · (bins − 1)).

    They hold what the histograms hold, but under a Gaussian prior on a classifier's weights,
    neighbouring bins now count as alike.
    """
    sums = np.cumsum(counts, axis=-1)
    return (sums[..., :-1] / sums[..., -1:]).reshape(*counts.shape[:-2], -1)
