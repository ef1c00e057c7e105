"""Resampling maps of any number of bands."""

import cv2
import numpy as np


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample (H, W, D) to (*shape, D): by area when shrinking, linearly when enlarging."""
    if values.shape[:2] == shape:
        return values
    shrinks = shape[0] * shape[1] < values.shape[0] * values.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    # Some of OpenCV's paths take at most four bands.
    groups = np.split(values, range(4, values.shape[2], 4), axis=2)
    return np.dstack([cv2.resize(group, shape[::-1], interpolation=method) for group in groups])
