"""Write a raster of results in the container of the image that it describes, with that image's geometry."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from labelfield.images.names import suffix_of
from labelfield.images.source import ImageSource, Stack
from labelfield.outputs.png import write_png
from labelfield.outputs.volumes import write_hdf5, write_mrc, write_nifti

RASTER_SUFFIXES = (".png", ".tif", ".nii.gz", ".ome.zarr", ".h5", ".mrc")

_MAX_PNG_PIXELS = 80_000_000
"""Larger results are tiled TIFFs, which are written and viewed without being held whole."""
_PNG_PIXELS = (("uint8", 1), ("uint16", 1), ("uint8", 3))
_MRC_TYPES = ("uint8", "int8", "uint16", "int16", "float32")


def raster_suffix(like: Stack, dtype: DTypeLike = np.uint8, bands: int = 1) -> str:
    """The suffix for results of this type: that of the image's container if it can hold them, or else .tif.

    A small picture with no geometry gives .png.
    """
    first, kind = like.slices[0], np.dtype(dtype).name
    own = {
        "ome-zarr": ".ome.zarr",
        "hdf5": ".h5",
        "nifti": ".nii.gz" if bands == 1 else ".tif",
        "mrc": ".mrc" if bands == 1 and kind in _MRC_TYPES else ".tif",
    }
    is_plain = not (like.axes or first.georeference or first.spacing)
    fits_png = (kind, bands) in _PNG_PIXELS and math.prod(first.grid) <= _MAX_PNG_PIXELS
    return own.get(like.container, ".png" if is_plain and fits_png else ".tif")


def write_raster(
    path: Path,
    like: Stack,
    slices: Sequence[ImageSource],
    colours: np.ndarray | None = None,
    nodata: float | None = None,
) -> None:
    """Write one slice for each of `like`, reading a part at a time, in the format that `path` names.

    Labels come with their `colours` (256, 3), or with the value `nodata` that means unlabelled, or both.
    """
    stack, suffix = like._replace(slices=tuple(slices)), suffix_of(path)
    if suffix == ".png":
        write_png(path, slices[0].read(), colours)
    elif suffix == ".tif":
        from labelfield.outputs.tiff import write_tiff

        write_tiff(path, stack, like.slices[0], colours, nodata)
    elif suffix == ".ome.zarr":
        from labelfield.outputs.ome_zarr import write_ome_zarr

        write_ome_zarr(path, stack, like.spacing or like.slices[0].spacing, colours, nodata)
    else:
        write = {".nii.gz": write_nifti, ".h5": write_hdf5, ".mrc": write_mrc}[suffix]
        write(path, stack, like.spacing or like.slices[0].spacing)
