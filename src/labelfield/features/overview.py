"""A whole image at a small, fixed size, made without holding a large image in memory."""

from collections.abc import Callable

import cv2
import numpy as np

from labelfield.data.source import ImageSource
from labelfield.data.tiles import cut_tiles

_TILE_SIDE = 2048


def overview(
    source: ImageSource, shape: tuple[int, int], convert: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`convert` of the image's pixels, stretched or shrunk to this height and width."""
    parts = {}
    scale = np.tile(np.divide(shape, source.shape[:2]), 2)
    for tile in cut_tiles(source.shape, _TILE_SIDE):
        top, left, bottom, right = np.round(tile.core * scale).astype(int)
        if top < bottom and left < right:
            parts[top, left] = resize(convert(source.read(tile.core)), (bottom - top, right - left))
    rows = sorted({top for top, _ in parts})
    return np.vstack([np.hstack([part for (top, _), part in parts.items() if top == row]) for row in rows])


def resize(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resample (H, W, D) to (*shape, D): by area when shrinking, linearly when enlarging."""
    if values.shape[:2] == shape:
        return values
    shrinks = shape[0] * shape[1] < values.shape[0] * values.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    # Some of OpenCV's paths take at most four bands.
    groups = np.split(values, range(4, values.shape[2], 4), axis=2)
    return np.dstack([cv2.resize(group, shape[::-1], interpolation=method) for group in groups])
