"""NIfTI, MRC and HDF5 files, written a part at a time with the header of the image that they describe."""

import gzip
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.images.files import blocks_under, extra_module
from labelfield.images.source import Stack, Volume
from labelfield.images.spacing import Spacing

_SLICE_CHUNK, _VOLUME_CHUNK = (1, 512, 512), (32, 128, 128)
_BLOCK_SIDE = 1024  # A whole number of chunks.
_FLAGS = {"C": 1, "T": 8}  # VIGRA's types of axis, which ilastik uses. Space is 2.
_MRC_GEOMETRY = (
    *("nxstart", "nystart", "nzstart", "origin", "ispg"),
    *("mx", "my", "mz", "cella", "cellb", "mapc", "mapr", "maps"),
)


def write_nifti(path: Path, stack: Stack, spacing: Spacing | None) -> None:
    header, dtype = stack.header.copy(), stack.slices[0].dtype
    shape = stored_shape(stack, stack.stored_axes)
    # An axis that held the image's bands has nothing left to hold.
    header.set_data_shape(shape[stack.stored_axes.startswith("C") :][::-1])
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = 0
    header.extensions.clear()
    header.set_data_offset(0)  # nibabel then puts the voxels straight after the header.
    if spacing is not None and spacing.converts_to("mm"):
        _rescale_nifti(header, spacing)
    with gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) as stream:
        header.write_to(stream)
        stream.write(bytes(header.get_data_offset() - stream.tell()))
        for image in stack.slices:
            stream.write(image.read().astype(header.get_data_dtype()).tobytes())


def _rescale_nifti(header: Any, spacing: Spacing) -> None:
    """Apply a voxel size that the user gave in place of the file's."""
    sizes = spacing.to(header.get_xyzt_units()[0].replace("unknown", "mm")).sizes[::-1]
    for axis, size in enumerate(sizes):
        stated = header["pixdim"][axis + 1]
        if stated and not math.isclose(size, stated, rel_tol=1e-6):
            header["pixdim"][axis + 1] = size
            for row in ("srow_x", "srow_y", "srow_z"):
                header[row][axis] *= size / stated


def write_mrc(path: Path, stack: Stack, spacing: Spacing | None) -> None:
    """Bytes are widened to 16 bits, as programs disagree on whether an MRC file's bytes have a sign."""
    mrcfile, first = extra_module("mrcfile", "volumes", path), stack.slices[0]
    mode, shape = mrcfile.utils.mode_from_dtype(first.dtype), stored_shape(stack, stack.stored_axes)
    with mrcfile.new_mmap(path, shape, mode, overwrite=True) as file:
        header, dtype = file.header, file.data.dtype
        for field in _MRC_GEOMETRY:
            header[field] = stack.header[field]
        if spacing is not None and spacing.converts_to("Å"):
            for axis, size in zip(("mapc", "mapr", "maps"), spacing.to("Å").sizes[::-1], strict=False):
                letter = "xyz"[int(header[axis]) - 1]
                header.cella[letter] = size * header["m" + letter]
        header.label[0] = "labelfield"  # In place of the time, so that equal results are equal files.
        start = header.nbytes
    with path.open("r+b") as stream:
        stream.seek(start)
        for image in stack.slices:
            stream.write(image.read().astype(dtype).tobytes())


def write_hdf5(path: Path, stack: Stack, spacing: Spacing | None) -> None:
    """One dataset, named and tagged as ilastik exports it."""
    axes = _stored_axes(stack)
    shape = stored_shape(stack, axes)
    sizes = dict(zip("XYZ", spacing.sizes[::-1], strict=False)) if spacing else {}
    tags = [
        {"key": a.lower(), "typeFlags": _FLAGS.get(a, 2), "resolution": sizes.get(a, 0), "description": ""}
        for a in axes
    ]
    with extra_module("h5py", "volumes", path).File(path, "w") as file:
        dataset = file.create_dataset(
            "exported_data", shape, stack.slices[0].dtype, chunks=chunk_shape(stack, axes), compression=2
        )
        dataset.attrs["axistags"] = json.dumps({"axes": tags})
        if spacing is not None and spacing.converts_to("µm"):
            dataset.attrs["element_size_um"] = spacing.to("µm").sizes
            dataset.attrs["axis_units"] = json.dumps({axis.lower(): spacing.unit for axis in sizes})
        for place, values in stored_blocks(stack, axes):
            dataset[place] = values


def _stored_axes(stack: Stack) -> str:
    """The image's own axes, and one for bands if the results need it."""
    axes = stack.stored_axes.replace("S", "C")
    return axes + "C" if stack.slices[0].bands > 1 and "C" not in axes else axes


def stored_shape(stack: Stack, axes: str) -> tuple[int, ...]:
    sizes = dict(zip(stack.axes + "YXC", stack.shape + stack.slices[0].shape, strict=True))
    return tuple(sizes.get(letter, 1) for letter in axes)


def chunk_shape(stack: Stack, axes: str) -> tuple[int, ...]:
    sides = dict(zip("ZYX", _VOLUME_CHUNK if stack.depth > 1 else _SLICE_CHUNK, strict=True))
    return tuple(map(min, (sides.get(letter, 1) for letter in axes), stored_shape(stack, axes), strict=True))


def stored_blocks(stack: Stack, axes: str) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """The stack in blocks of whole chunks: the place of each in an array with these axes, and its values."""
    frame_axes = stack.axes.removesuffix("Z")
    ours = [letter for letter in axes if letter not in frame_axes + "ZYXC"] + [*frame_axes, *"ZYXC"]
    order = [ours.index(letter) for letter in axes]
    order += [axis for axis in range(len(ours)) if axis not in order]
    for number, position in enumerate(np.ndindex(stack.shape[: len(frame_axes)])):
        frame = Volume(stack.slices[number * stack.depth : (number + 1) * stack.depth], stack.name)
        for _, place in blocks_under(frame.bounds, (_VOLUME_CHUNK[0], _BLOCK_SIDE, _BLOCK_SIDE)):
            window = place.overlap(frame.bounds)
            spans = {letter: slice(at, at + 1) for letter, at in zip(frame_axes, position, strict=True)}
            spans |= dict(zip("ZYX", window.slices, strict=True))
            values = np.array(frame.read(window), ndmin=len(ours), copy=None).transpose(order)
            where = tuple(spans.get(letter, slice(None)) for letter in axes)
            yield where, values.reshape(values.shape[: len(axes)])
