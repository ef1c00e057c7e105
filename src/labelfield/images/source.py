"""The one view of an image that the models read from: any window of it, on demand."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelfield.errors import InputError
from labelfield.images.calibration import Georeference
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window


class ImageSource(ABC):
    """One upright image or volume. A source can be pickled, and read from several threads at once."""

    name: str
    """What messages call the image."""
    path: Path | None = None
    shape: tuple[int, ...]
    """Height, width and bands; or depth, height, width and bands."""
    dtype: np.dtype
    nodata: float | None = None
    georeference: Georeference | None = None
    spacing: Spacing | None = None
    palette: np.ndarray | None = None
    """(N, 3) uint8: the colours that the values stand for, when `read` gives palette indices."""
    has_alpha: bool = False
    """Whether the file calls the last band that `read` gives alpha."""

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape without the bands."""
        return self.shape[:-1]

    @property
    def bands(self) -> int:
        return self.shape[-1]

    @property
    def bounds(self) -> Window:
        return Window.whole(self.grid)

    @abstractmethod
    def read(self, window: Window | None = None) -> np.ndarray:
        """The pixels of a window (default: all), height x width x bands, at their full depth."""

    def missing(self, pixels: np.ndarray, window: Window | None = None) -> np.ndarray | None:
        """Which of the `pixels` that were read from `window` hold no measurement; None if all hold one."""
        missing = np.zeros(pixels.shape[:-1], bool)
        if pixels.dtype.kind == "f":
            missing |= ~np.isfinite(pixels).all(axis=-1)
        if self.nodata is not None:
            missing |= (pixels == self.nodata).all(axis=-1)
        return missing if missing.any() else None

    def measured(self, pixels: np.ndarray, window: Window | None = None) -> np.ndarray:
        """Those of the `pixels` read from `window` that hold a measurement, as (n, bands)."""
        missing = self.missing(pixels, window)
        return pixels.reshape(-1, self.bands) if missing is None else pixels[~missing]


class ArraySource(ImageSource):
    """An image that is already in memory."""

    def __init__(self, pixels: np.ndarray, name: str = "image") -> None:
        if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "biuf":
            raise InputError(
                f"{name}: expected numbers as height x width or height x width x bands, "
                f"got {pixels.dtype} with shape {pixels.shape}"
            )
        self.name, self.dtype = name, native(pixels.dtype)
        self._pixels = np.atleast_3d(pixels.astype(self.dtype, copy=False))
        height, width, bands = self._pixels.shape
        self.shape = (height, width, bands)

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._pixels if window is None else self._pixels[window.slices]


class DerivedSource(ImageSource):
    """Another source seen differently. It starts with that source's description."""

    def __init__(self, base: ImageSource) -> None:
        self.base = base
        self.name, self.path, self.shape, self.dtype = base.name, base.path, base.shape, base.dtype
        self.nodata, self.georeference, self.spacing = base.nodata, base.georeference, base.spacing
        self.palette, self.has_alpha = base.palette, base.has_alpha


class Stack(NamedTuple):
    """The 2-D images in one file. A plain image is a stack of one slice, with no axes."""

    slices: tuple[ImageSource, ...]
    axes: str = ""
    """The axes other than height, width and bands, such as "TZ". The last varies fastest."""
    shape: tuple[int, ...] = ()


def native(dtype: np.dtype) -> np.dtype:
    """The type in which values stored as `dtype` are read: in this machine's byte order, and never bool."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
