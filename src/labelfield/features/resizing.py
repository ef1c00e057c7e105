"""Resampling maps of any number of bands."""

import cv2
import numpy as np

from labelfield.features.bands import by_bands


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample (H, W, D) to (*shape, D): by area when shrinking, linearly when enlarging."""
    if values.shape[:2] == shape:
        return values
    shrinks = shape[0] * shape[1] < values.shape[0] * values.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    # Some of OpenCV's paths take at most four bands.
    return by_bands(lambda group: cv2.resize(group, shape[::-1], interpolation=method), values, most=4)


def resize_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample (H, W) integers to `shape`, each from its nearest pixel."""
    return cv2.resize(labels, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
