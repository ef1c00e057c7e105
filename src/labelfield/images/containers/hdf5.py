"""HDF5 files through h5py, with the axis tags that ilastik writes and the voxel size that Fiji writes."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.errors import InputError
from labelfield.images.arrays import Chunked, ReadBox, lazy_stack
from labelfield.images.files import extra_module
from labelfield.images.layout import Layout, are_axes, unknown_axes, unnamed_layout
from labelfield.images.source import Stack
from labelfield.images.spacing import UNKNOWN_UNIT, Spacing
from labelfield.images.tiles import Window

_LEAST_CHUNK_SIDE = 256  # Along y and x. The file is opened for each chunk, so small ones are read together.


def open_hdf5(path: Path, inner: str | None, axes: str | None) -> Stack:
    """The dataset called `inner`, or else the file's only image."""
    h5py = extra_module("h5py", "volumes", path)
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        names = [name for name in names if getattr(file[name], "ndim", 0) >= 2]
        if not names:
            raise InputError(f"{path}: it holds no image")
        if inner not in names and (inner is not None or len(names) > 1):
            listed = ", ".join(names[:8])
            raise InputError(f"{path}: its images are {listed}; name one, as in {path}/{names[0]}")
        dataset = file[inner or names[0]]
        tags = json.loads(dataset.attrs.get("axistags", "{}")).get("axes", [])
        layout = _layout(path, dataset, tags, axes)
        read: ReadBox = partial(_read_box, path.absolute(), dataset.name)
        if dataset.chunks:
            least = [_LEAST_CHUNK_SIDE if letter in "YX" else 1 for letter in layout.axes]
            read = Chunked(path, read, dataset.shape, dataset.chunks, dataset.dtype, least)
        stack = lazy_stack(path, read, dataset.dtype, layout).with_spacing(_spacing(dataset, tags))
    return stack._replace(container="hdf5")


def _layout(path: Path, dataset: Any, tags: list[dict[str, Any]], given: str | None) -> Layout:
    for letters in ([tag["key"] for tag in tags], [axis.label for axis in dataset.dims]):
        axes = "".join(letters).upper()
        if len(axes) == dataset.ndim and are_axes(axes):
            return Layout(axes, dataset.shape)
    if given is None and dataset.ndim == 3 and len(dataset.attrs.get("element_size_um", ())) == 3:
        given = "ZYX"
    layout = unnamed_layout(path, dataset.shape, given)
    if layout.axes != given and layout.image_shape[2] > 4:  # More often a volume than that many bands.
        raise unknown_axes(path, dataset.shape)
    return layout


def _spacing(dataset: Any, tags: list[dict[str, Any]]) -> Spacing | None:
    if len(sizes := dataset.attrs.get("element_size_um", ())) >= 2:
        return Spacing.of_axes([(float(str(size)), "µm") for size in sizes[-3:]])
    units = json.loads(dataset.attrs.get("axis_units", "{}"))
    stated = {tag["key"]: tag.get("resolution", 0) for tag in tags}
    return Spacing.of_axes([(stated.get(key, 0), units.get(key) or UNKNOWN_UNIT) for key in "zyx"])


def _read_box(path: Path, name: str, box: Window) -> np.ndarray:
    with extra_module("h5py", "volumes", path).File(path, "r") as file:
        return file[name][box.slices]
