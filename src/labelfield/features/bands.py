"""Operations on each band of a map, however many it has."""

from collections.abc import Callable

import cv2
import numpy as np

_MOST_BANDS = 128


def by_bands(
    operation: Callable[[np.ndarray], np.ndarray], values: np.ndarray, most: int = _MOST_BANDS
) -> np.ndarray:
    """Apply an operation that treats each band alone to (H, W, D) `values`, at `most` so many at a time."""
    return np.dstack(list(map(operation, np.split(values, range(most, values.shape[2], most), axis=2))))


def rescale(values: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Each band of (H, W, D) `values` times its scale, plus its offset, as float32."""
    # NumPy is slow to broadcast along a short last axis, so whole rows are taken at once.
    rows = np.multiply(values.reshape(len(values), -1), np.tile(scales, values.shape[1]), dtype=np.float32)
    rows += np.tile(offsets, values.shape[1])
    return rows.reshape(values.shape)


def blur(values: np.ndarray, deviation: float, border: int = cv2.BORDER_DEFAULT) -> np.ndarray:
    """Each band of (H, W, D) `values` under a Gaussian."""
    return by_bands(lambda group: cv2.GaussianBlur(group, (0, 0), deviation, borderType=border), values)
