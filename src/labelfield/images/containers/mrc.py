"""MRC files of electron microscopy. mrcfile reads the header, and the voxels are mapped as stored."""

from pathlib import Path
from typing import Any

import numpy as np

from labelfield.images.arrays import from_raw, lazy_stack
from labelfield.images.files import extra_module
from labelfield.images.layout import Layout
from labelfield.images.source import Stack
from labelfield.images.spacing import Spacing

# These hold particles or tilts. Older tomograms have the same header, so only the suffix tells them apart.
_SERIES_SUFFIXES = (".mrcs", ".st", ".ali")
_IMOD_STAMP, _IMOD_STAMP_AT = 1146047817, 152


def open_mrc(path: Path, axes: str | None) -> Stack:
    mrcfile = extra_module("mrcfile", "volumes", path)
    with mrcfile.open(path, header_only=True, permissive=True) as file:
        header = file.header.copy()
    shape, dtype = mrcfile.utils.data_shape_from_header(header), mrcfile.utils.data_dtype_from_header(header)
    if dtype == np.int8 and _has_unsigned_bytes(header):
        dtype = np.dtype(np.uint8)
    if axes is None or len(axes) != len(shape) or not axes.endswith("YX"):
        is_series = len(shape) == 3 and path.suffix.lower() in _SERIES_SUFFIXES
        axes = "TYX" if is_series else "TZYX"[-len(shape) :]
    read = from_raw(path, dtype, header.nbytes + int(header.nsymbt), shape)
    stack = lazy_stack(path, read, dtype, Layout(axes, shape)).with_spacing(_spacing(header))
    return stack._replace(container="mrc", header=header)


def _has_unsigned_bytes(header: Any) -> bool:
    """IMOD's bytes are unsigned unless the first of its flags is set."""
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_STAMP_AT)
    return stamp == _IMOD_STAMP and not flags & 1


def _spacing(header: Any) -> Spacing | None:
    cell = zip(header.cella.item(), (header.mx, header.my, header.mz), strict=True)
    sizes = [float(f"{length / count:.6g}") if count else 0 for length, count in cell]
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    return Spacing.of_axes([(sizes[axis - 1], "Å") for axis in (order if sum(order) == 6 else (3, 2, 1))])
