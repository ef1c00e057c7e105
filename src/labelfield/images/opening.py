"""Open files and arrays as sources."""

import os
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.errors import InputError, option
from labelfield.images.arrays import open_array
from labelfield.images.containers.band_files import band_files, open_band_set
from labelfield.images.containers.hdf5 import open_hdf5
from labelfield.images.containers.mrc import open_mrc
from labelfield.images.containers.nifti import open_nifti
from labelfield.images.containers.npy import open_npy
from labelfield.images.containers.ome_zarr import open_zarr
from labelfield.images.containers.slice_folders import numbered, open_slice_folder
from labelfield.images.files import JPEG_2000_SIGNATURES, reading
from labelfield.images.layout import parse_axes
from labelfield.images.names import CONTAINERS, is_image, is_litter, split_hdf5, suffix_of, unread_reason
from labelfield.images.source import ImageSource, Stack
from labelfield.images.spacing import Spacing, SpacingLike
from labelfield.images.views import in_colour, resolve_alpha, with_bands

ImageLike = ImageSource | np.ndarray | str | os.PathLike[str]
"""A Dask or Zarr array does as well as one of NumPy."""

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")


def open_image(
    image: ImageLike,
    name: str = "image",
    *,
    axes: str | None = None,
    spacing: SpacingLike | None = None,
    raw: bool = False,
) -> ImageSource:
    """The one image or volume in a file or an array. For the arguments, see `open_stack`."""
    if isinstance(image, ImageSource) and spacing is None:
        return image
    stack = open_stack(image, name, axes=axes, spacing=spacing, raw=raw)
    first, *others = stack.frames
    if others:
        raise InputError(
            f"{stack.name}: expected one image or volume, found a stack of {len(others) + 1}; "
            f"if they are channels or depths, say so with {option('axes')}"
        )
    return first


def open_stack(
    image: ImageLike,
    name: str = "image",
    *,
    axes: str | None = None,
    spacing: SpacingLike | None = None,
    raw: bool = False,
) -> Stack:
    """All that a file or an array holds. Only a header is read, and an alpha band if there is one.

    Messages call an array `name`. `axes`, such as "CYX" or "ZYX", names the axes of an array, or of a file
    that has that many; "ZYX" also makes a volume of a folder of numbered slices. `spacing`, such as "0.25um"
    or "50x4x4nm", replaces the file's. With `raw`, which suits masks, palette indices and alpha are given
    as stored.
    """
    axes = parse_axes(axes) if axes else None
    if isinstance(image, ImageSource):
        stack = _stack_of(copy(image))
    elif isinstance(image, str | os.PathLike):
        with reading(Path(image)):
            stack = _open_path(Path(image), axes, raw)
        if not raw:
            first = resolve_alpha(in_colour(stack.slices[0]))
            others = (with_bands(in_colour(image), first.bands) for image in stack.slices[1:])
            stack = stack._replace(slices=(first, *others))
    else:
        stack = open_array(image, name, axes)
    return stack if spacing is None else stack.with_spacing(_voxel(Spacing.parse(spacing), stack.spacing))


def images_in(folder: Path) -> list[Path]:
    """The image files directly inside a folder, in order of name."""
    return [path for path in sorted(folder.iterdir()) if not is_litter(path.name) and is_image(path)]


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _ZARR_METADATA)


def _stack_of(source: ImageSource) -> Stack:
    if len(source.grid) == 2:
        return Stack((source,), name=source.name)
    slices = tuple(map(source.plane, range(source.grid[0])))
    return Stack(slices, "Z", source.grid[:1], source.spacing, source.name)


def _voxel(given: Spacing, stated: Spacing | None) -> Spacing:
    """Where only y and x are given, the depth is the file's, if it states one."""
    if len(given.sizes) == 3 or stated is None or not stated.converts_to(given.unit):
        return given
    return Spacing((stated.to(given.unit).sizes[0], *given.sizes), given.unit)


def _open_path(path: Path, axes: str | None, raw: bool) -> Stack:
    open_part = partial(open_stack, raw=raw)
    if band_files(path):
        return open_band_set(path, open_part)
    if not path.is_dir():
        return _open_file(path, axes, raw)
    if is_zarr(path):
        return open_zarr(path, axes, raw)
    if "Z" in (axes or "") and (files := numbered(images_in(path))):
        return open_slice_folder(path, files, open_part)
    raise InputError(
        f"{path}: a folder is one image only if it holds numbered slices, with {option('axes', 'ZYX')}"
    )


def _open_file(path: Path, axes: str | None, raw: bool) -> Stack:
    """tifffile, rasterio and Pillow are slow to import, so each waits for a file that needs it."""
    path, inner = split_hdf5(path)
    with path.open("rb") as stream:
        start, container = stream.read(1024), CONTAINERS.get(suffix_of(path))
    if reason := unread_reason(path):
        raise InputError(f"{path}: {reason}")
    if container == "nifti":
        return open_nifti(path, axes)
    if container == "mrc":
        return open_mrc(path, axes)
    # Otherwise the content decides, as many a ".jpg" is a PNG.
    if start.startswith(b"\x93NUMPY"):
        return open_npy(path, axes)
    if start.startswith((b"II", b"MM")):
        from labelfield.images.containers.tiff import open_tiff

        return open_tiff(path, axes, raw)
    if start.startswith(b"\x89HDF") or container == "hdf5":
        return open_hdf5(path, inner, axes)
    is_vrt = container == "vrt" and b"<VRTDataset" in start
    if is_vrt or start.startswith(JPEG_2000_SIGNATURES):
        from labelfield.images.containers.gdal import open_raster
        from labelfield.images.containers.vrt import vrt_files

        if is_vrt:
            vrt_files(path)  # Which refuses any that GDAL must not open.
        return open_raster(path, "VRT" if is_vrt else "JP2OpenJPEG")
    from labelfield.images.containers.pictures import open_picture

    return open_picture(path, start)
