"""A whole image at a small, fixed size, made without holding a large image in memory."""

from collections.abc import Callable

import numpy as np

from labelfield.features.resizing import resize
from labelfield.images.source import ImageSource
from labelfield.images.tiles import cut_tiles

_TILE_SIDE = 2048


def overview(
    source: ImageSource, shape: tuple[int, int], convert: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`convert` of the image's pixels, stretched or shrunk to this height and width."""
    parts = {}
    scale = np.tile(np.divide(shape, source.shape[:2]), 2)
    for tile in cut_tiles(source.grid, _TILE_SIDE):
        top, left, bottom, right = np.round(tile.core * scale).astype(int)
        if top < bottom and left < right:
            parts[top, left] = resize(convert(source.read(tile.core)), (bottom - top, right - left))
    rows = sorted({top for top, _ in parts})
    return np.vstack([np.hstack([part for (top, _), part in parts.items() if top == row]) for row in rows])
