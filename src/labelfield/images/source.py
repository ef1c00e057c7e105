"""The one view of an image that the models read from: any window of it, on demand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelfield.errors import InputError
from labelfield.images.georeference import Georeference
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window

# The largest float32 is a common nodata value, which programs write with any number of digits.
_NEAR_FLOAT_MAX = 3.4e38


class ImageSource(ABC):
    """One image or volume. A source can be pickled, and read from several threads at once."""

    name: str
    """What messages call the image."""
    path: Path | None = None
    shape: tuple[int, ...]
    """Height, width and bands; or depth, height, width and bands."""
    dtype: np.dtype
    nodata: float | None = None
    valid: ImageSource | None = None
    """One band on the same grid that is zero where there is no measurement, such as a GeoTIFF's mask."""
    georeference: Georeference | None = None
    spacing: Spacing | None = None
    """One size for each axis of the grid."""
    orientation: int | None = None
    """An EXIF orientation that the file states and `read` does not apply."""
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

    @property
    def may_have_gaps(self) -> bool:
        """False if `missing` is sure to find nothing."""
        return self.nodata is not None or self.valid is not None or self.dtype.kind == "f"

    @abstractmethod
    def read(self, window: Window | None = None) -> np.ndarray:
        """The pixels of a window (default: all), as (*window.shape, bands), in the source's dtype."""

    def missing(self, pixels: np.ndarray, window: Window | None = None) -> np.ndarray | None:
        """Which of the `pixels` that were read from `window` hold no measurement; None if all hold one."""
        missing = np.zeros(pixels.shape[:-1], bool)
        if pixels.dtype.kind == "f":
            missing |= ~np.isfinite(pixels).all(axis=-1)
        if self.nodata is not None and abs(self.nodata) > _NEAR_FLOAT_MAX:
            missing |= (np.sign(self.nodata) * pixels > _NEAR_FLOAT_MAX).all(axis=-1)
        elif self.nodata is not None:
            missing |= (pixels == self.nodata).all(axis=-1)
        if self.valid is not None:
            missing |= self.valid.read(window)[..., 0] == 0
        return missing if missing.any() else None

    def measured(self, pixels: np.ndarray, window: Window | None = None) -> np.ndarray:
        """Those of the `pixels` read from `window` that hold a measurement, as (n, bands)."""
        missing = self.missing(pixels, window)
        return pixels.reshape(-1, self.bands) if missing is None else pixels[~missing]

    def plane(self, index: int, axis: int = 0) -> ImageSource:
        """A lazy 2-D view of a volume, at `index` along z (axis 0), y (1) or x (2)."""
        if len(self.grid) != 3 or not 0 <= index < self.grid[axis]:
            raise IndexError(f"{self.name}: a grid of {self.grid} has no plane {index} along axis {axis}")
        return _Plane(self, index, axis)


class ArraySource(ImageSource):
    """An image that is already in memory: (height, width), (height, width, bands), or a volume with bands."""

    def __init__(self, pixels: np.ndarray, name: str = "image") -> None:
        if pixels.ndim not in (2, 3, 4) or pixels.size == 0 or pixels.dtype.kind not in "biuf":
            raise InputError(
                f"{name}: expected numbers as height x width or height x width x bands, "
                f"got {pixels.dtype} with shape {pixels.shape}"
            )
        self.name, self.dtype = name, native(pixels.dtype)
        self._pixels = np.atleast_3d(pixels.astype(self.dtype, copy=False))
        self.shape = self._pixels.shape

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._pixels if window is None else self._pixels[window.slices]


class ComputedSource(ImageSource):
    """One band on the grid of `like`, whose windows come from `compute` without an axis of bands."""

    def __init__(self, like: ImageSource, dtype: type, compute: Callable[[Window], np.ndarray]) -> None:
        self.name, self.shape, self.dtype = like.name, (*like.grid, 1), np.dtype(dtype)
        self._compute = compute

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._compute(window or self.bounds)[..., None].astype(self.dtype, copy=False)


class DerivedSource(ImageSource):
    """Another source seen differently. It starts with that source's description."""

    def __init__(self, base: ImageSource) -> None:
        self.base = base
        self.name, self.path, self.shape, self.dtype = base.name, base.path, base.shape, base.dtype
        self.nodata, self.valid = base.nodata, base.valid
        self.georeference, self.spacing, self.orientation = base.georeference, base.spacing, base.orientation
        self.palette, self.has_alpha = base.palette, base.has_alpha


class _Plane(DerivedSource):
    def __init__(self, volume: ImageSource, index: int, axis: int) -> None:
        super().__init__(volume)
        self.index, self.axis = index, axis
        self.name = f"{volume.name}, {('slice', 'row', 'column')[axis]} {index + 1}"
        self.shape = volume.shape[:axis] + volume.shape[axis + 1 :]
        self.valid = volume.valid and volume.valid.plane(index, axis)
        if (spacing := volume.spacing) is not None:
            self.spacing = Spacing(spacing.sizes[:axis] + spacing.sizes[axis + 1 :], spacing.unit)
        if axis != 0:
            self.georeference = None

    def read(self, window: Window | None = None) -> np.ndarray:
        return self.base.read(self._in_volume(window)).squeeze(self.axis)

    def _in_volume(self, window: Window | None) -> Window:
        return (window or self.bounds).through(self.axis, self.index, self.index + 1)


class Volume(DerivedSource):
    """2-D slices of one shape, as a volume."""

    def __init__(self, slices: Sequence[ImageSource], name: str, spacing: Spacing | None = None) -> None:
        first = slices[0]
        super().__init__(first)
        self.name, self.shape, self.spacing = name, (len(slices), *first.shape), spacing
        masks = [image.valid for image in slices if image.valid is not None]
        self.valid = Volume(masks, name) if len(masks) == len(slices) else None
        # Slices that were cut from a volume are read from it in one piece, which is much quicker.
        whole = first.base if isinstance(first, _Plane) and first.base.shape == self.shape else None
        places = [(one.base, one.axis, one.index) for one in slices if isinstance(one, _Plane)]
        is_whole = places == [(whole, 0, index) for index in range(len(slices))]
        self._whole: ImageSource | None = whole if is_whole else None
        self._slices = [] if is_whole else list(slices)
        self._pixel_size = first.spacing

    def plane(self, index: int, axis: int = 0) -> ImageSource:
        """A slice has its pixel size even where the depth, and so the spacing, is not known."""
        plane = super().plane(index, axis)
        if axis == 0 and self.spacing is None:
            plane.spacing = self._pixel_size
        return plane

    def read(self, window: Window | None = None) -> np.ndarray:
        if self._whole is not None:
            return self._whole.read(window)
        window = window or self.bounds
        pixels = np.empty((*window.shape, self.bands), self.dtype)
        for plane, image in zip(pixels, self._slices[window.slices[0]], strict=True):
            plane[:] = image.read(window.face(0))
        return pixels


class Stack(NamedTuple):
    """All that one file or array holds. A plain image is a stack of one slice, with no axes."""

    slices: tuple[ImageSource, ...]
    """The 2-D planes, frame after frame."""
    axes: str = ""
    """The axes other than height, width and bands, such as "TZ". The last varies fastest, and Z is last."""
    shape: tuple[int, ...] = ()
    spacing: Spacing | None = None
    """The size of a voxel, if there is a Z axis and all three sizes are known."""
    name: str = "image"
    container: str = ""
    """One of ome-tiff, ome-zarr, hdf5, nifti and mrc if results go back in that; else empty."""
    stored_axes: str = ""
    """All the axes, in the file's own order."""
    header: Any = None
    """What the container's writer needs to give results the same geometry."""

    @property
    def depth(self) -> int:
        """The number of slices in a frame."""
        return self.shape[-1] if self.axes.endswith("Z") else 1

    @property
    def frames(self) -> tuple[ImageSource, ...]:
        """One source for each time point or other index that is not a direction in space."""
        if self.depth == 1:
            return self.slices
        groups = [self.slices[start : start + self.depth] for start in range(0, len(self.slices), self.depth)]
        names = [f"{self.name}, frame {at + 1}" for at in range(len(groups))] if groups[1:] else [self.name]
        return tuple(Volume(group, name, self.spacing) for group, name in zip(groups, names, strict=True))

    def with_spacing(self, spacing: Spacing | None) -> Stack:
        """Give the slices this spacing, and the voxels too if it has three sizes."""
        for image in self.slices:
            image.spacing = spacing and spacing.in_plane
        return self._replace(spacing=spacing if spacing and spacing.sizes[2:] and self.depth > 1 else None)


def native(dtype: np.dtype) -> np.dtype:
    """The type in which values stored as `dtype` are read: in this machine's byte order, and never bool."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")
