"""Labels painted over the picture."""

from collections.abc import Callable

import numpy as np

from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window


def overlay(rgb: np.ndarray, labels: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Tint each pixel of an 8-bit picture halfway to its class's colour. Unlabelled pixels are left alone."""
    tinted = rgb // 2 + (colours // 2).take(labels, axis=0, mode="clip")
    unlabelled = labels >= len(colours)
    tinted[unlabelled] = rgb[unlabelled]
    return tinted


class OverlaySource(DerivedSource):
    """The overlay of an image of any size. `to_rgb` turns its pixels into an 8-bit picture.

    With the objects' `numbers`, each object is outlined in white.
    """

    def __init__(
        self,
        image: ImageSource,
        labels: ImageSource,
        numbers: ImageSource | None,
        to_rgb: Callable[[np.ndarray], np.ndarray],
        colours: np.ndarray,
    ) -> None:
        super().__init__(image)
        self.shape, self.dtype, self.nodata = (*image.shape[:2], 3), np.dtype(np.uint8), None
        self._to_rgb, self._labels, self._colours, self._numbers = to_rgb, labels, colours, numbers

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        rgb, labels = self._to_rgb(self.base.read(window)), self._labels.read(window)[..., 0]
        picture = overlay(rgb, labels, self._colours)
        if self._numbers is not None:
            around = window.grown(1).overlap(self.bounds)
            picture[rims(self._numbers.read(around)[..., 0])[window.within(around).slices]] = 255
        return picture


def rims(numbers: np.ndarray) -> np.ndarray:
    """The outlines of numbered objects (H, W), one pixel wide: of two that touch, the later has the line."""
    found = np.zeros(numbers.shape, bool)
    for lines, values in ((found, numbers), (found.T, numbers.T)):
        lines[1:] |= values[1:] > values[:-1]
        lines[:-1] |= values[:-1] > values[1:]
    return found
