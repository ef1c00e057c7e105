"""NIfTI volumes, through nibabel. The voxels stay in their stored order: i is x, j is y and k is z."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.images.arrays import Chunked, ReadBox, lazy_stack
from labelfield.images.files import check_length, extra_module
from labelfield.images.layout import Layout
from labelfield.images.source import Stack
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window

_MOST_COMPRESSION = 1032  # Of the deflate method.
# A gzip file can only be read from its start, so it is read in few and large slabs.
_SLAB_BYTES = 96 * 2**20


def open_nifti(path: Path, axes: str | None) -> Stack:
    """The fourth axis is time, unless `axes` is CZYX; the fifth holds bands."""
    image = extra_module("nibabel", "volumes", path).load(path.absolute(), mmap=False)
    header, stored, shape = image.header, image.dataobj, image.shape[::-1]
    if not 2 <= len(shape) <= 5:
        raise InputError(f"{path}: it has {len(shape)} axes, and 2 to 5 are read")
    is_named = axes is not None and len(axes) == len(shape) and axes.endswith("YX")
    layout = Layout(axes if axes and is_named else "CTZYX"[-len(shape) :], shape)
    layout.check(path)
    is_compressed, size = path.suffix.lower() == ".gz", math.prod(shape) * stored.dtype.itemsize
    check_length(path, size // _MOST_COMPRESSION if is_compressed else stored.offset + size)
    dtype = stored.dtype if (stored.slope, stored.inter) == (1, 0) else np.dtype(np.float64)
    read: ReadBox = partial(_read_box, path.absolute())
    if is_compressed:
        depth = max(1, _SLAB_BYTES // (math.prod(shape[-2:]) * dtype.itemsize))
        read = Chunked(path, read, shape, (1, 1, depth, *shape[-2:])[-len(shape) :], dtype)
    unit = header.get_xyzt_units()[0].replace("unknown", "mm")  # As ITK and FSL take it.
    # The shortest decimal that gives each float32 is what its writer meant.
    spacing = Spacing.of_axes([(float(str(size)), unit) for size in header.get_zooms()[2::-1]])
    stack = lazy_stack(path, read, dtype, layout).with_spacing(spacing)
    return stack._replace(container="nifti", header=header)


def _read_box(path: Path, box: Window) -> np.ndarray:
    return extra_module("nibabel", "volumes", path).load(path, mmap=False).dataobj[box.slices[::-1]].T
