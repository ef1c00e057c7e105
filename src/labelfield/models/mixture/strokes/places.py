"""How much each painted superpixel counts.

Each `cover` is (rows, columns, L): the share of each superpixel of a grid that is painted with each class.
"""

import cv2
import numpy as np

from labelfield.features.bands import blur

_PLACE_RADIUS, _WIDTH_RADIUS = 3, 1
"""In superpixels."""
_WIDE_ENOUGH, _DISCOUNT_POWER = 0.4, 4


def count_places(cover: np.ndarray) -> np.ndarray:
    """Weights by which a dab sums to about one, and a line grows with its length, however wide the brush."""
    nearby = blur(cover, _PLACE_RADIUS, cv2.BORDER_CONSTANT) * np.float32(2 * np.pi * _PLACE_RADIUS**2)
    return cover / np.maximum(nearby, np.float32(1e-6))


def measure_widths(cover: np.ndarray) -> np.ndarray:
    """The painted share of each superpixel's close surroundings, which is about what its features see."""
    return blur(cover, _WIDTH_RADIUS, cv2.BORDER_CONSTANT)


def discount_thin(places: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The `places` (n, K), less those of paint that is much thinner than the rest of its class's.

    The features of a thin line between two things are those of the things. To learn from it would erase
    every such thing, so it should act only where it is painted.
    """
    usual = np.sum(places * widths**3, axis=0) / np.sum(places * widths**2, axis=0)
    return places * np.minimum(widths / np.minimum(usual, _WIDE_ENOUGH), 1) ** _DISCOUNT_POWER


def number_strokes(cover: np.ndarray) -> np.ndarray:
    """(rows, columns): a number for each connected piece of paint."""
    # Superpixels stray from their cells, which can leave a gap in a stroke.
    painted = cv2.dilate((cover.sum(axis=2) > 0).astype(np.uint8), np.ones((2, 2), np.uint8))
    return np.asarray(cv2.connectedComponents(painted)[1])
