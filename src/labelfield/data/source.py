"""The one view of an image that the models read from: any window of it, on demand."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from labelfield.data.tiles import Window
from labelfield.errors import InputError


class ImageSource(ABC):
    """One upright 2-D image. A source can be pickled, and read from several threads at once."""

    name: str
    """What messages call the image."""
    path: Path | None = None
    shape: tuple[int, int, int]
    """Height, width and bands."""
    dtype: np.dtype
    nodata: float | None = None

    @abstractmethod
    def read(self, window: Window | None = None) -> np.ndarray:
        """The pixels of a window (default: all), height x width x bands, at their full depth."""

    def missing(self, pixels: np.ndarray) -> np.ndarray | None:
        """Which of the pixels that `read` gave hold no measurement; None if all hold one."""
        missing = np.zeros(pixels.shape[:2], bool)
        if pixels.dtype.kind == "f":
            missing |= ~np.isfinite(pixels).all(axis=2)
        if self.nodata is not None:
            missing |= (pixels == self.nodata).all(axis=2)
        return missing if missing.any() else None


class ArraySource(ImageSource):
    """An image that is already in memory."""

    def __init__(self, pixels: np.ndarray, name: str = "image") -> None:
        if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "biuf":
            raise InputError(
                f"{name}: expected numbers as height x width or height x width x bands, "
                f"got {pixels.dtype} with shape {pixels.shape}"
            )
        self._pixels = np.atleast_3d(pixels)
        self.name, self.dtype = name, pixels.dtype
        height, width, bands = self._pixels.shape
        self.shape = (height, width, bands)

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._pixels if window is None else self._pixels[window.slices]
