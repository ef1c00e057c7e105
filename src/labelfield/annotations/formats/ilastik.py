"""The strokes of an ilastik pixel classification project. Its classifier is a pickle, and is never opened."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from labelfield.annotations.class_names import number_classes
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.image_checks import size_of
from labelfield.annotations.masks.opening import (
    MaskedImage,
    have_same_slices,
    readings,
    rows_with_equal_bands,
    scan_frames,
)
from labelfield.annotations.masks.reading import pieces_dataset
from labelfield.annotations.text import validated
from labelfield.classes import clean_name
from labelfield.errors import InputError, option
from labelfield.images.arrays import lazy_stack
from labelfield.images.files import extra_module
from labelfield.images.layout import Layout, parse_axes
from labelfield.images.names import stem_of
from labelfield.images.tiles import Window

_FILE_AND_DATASET = re.compile(r"(.*?\.(?:h5|hdf5|hdf))/(.+)", re.IGNORECASE)


class _Axis(Struct):
    key: str


class _AxisTags(Struct):
    axes: list[_Axis]


def find(index: FileIndex) -> list[Path]:
    return index.labels(".ilp")


def read(index: FileIndex, files: list[Path]) -> Dataset:
    [file, *others], diagnostics = files, index.diagnostics
    if others:
        raise InputError(f"{index.label_root}: it holds {len(files)} ilastik projects; give one of them")
    rows: list[MaskedImage] = []
    names: list[str] = []
    h5py = extra_module("h5py", "volumes", file)
    with diagnostics.reading(file), h5py.File(file, "r", locking=False) as project:
        if "PixelClassification/LabelSets" not in project:
            raise ValueError("only pixel classification projects are read; export the labels as TIFF")
        stored_names = np.ravel(_value(project, "PixelClassification/LabelNames"))
        names = [clean_name(_text(name)) for name in stored_names]
        finder = ImageFinder(index)
        for key in (label_sets := _group(project, "PixelClassification/LabelSets")):
            if len(blocks := _group(label_sets, key)):
                lane = _group(project, f"Input Data/infos/lane{int(key.removeprefix('labels')):04}/Raw Data")
                with diagnostics.reading(file):
                    rows += _read_lane(index, finder, file, lane, blocks)
    diagnostics.stop_if_problems()
    classes, labels = number_classes(index, names, names)
    table = {value: labels[name] for value, name in enumerate(names, 1)}
    rows = rows_with_equal_bands(rows, diagnostics)
    samples = tuple(row.scan.sample(row.stem, row.image, table) for row in rows)
    dataset = Dataset(samples, classes, "masks")
    return pieces_dataset(dataset) if index.options.kind == "objects" else dataset


def _read_lane(
    index: FileIndex, finder: ImageFinder, file: Path, lane: Any, blocks: Any
) -> list[MaskedImage]:
    """ilastik calls each image a lane. Its shape may list the axes in another order than its labels do."""
    axes = _axes(_value(lane, "axistags"))
    lengths = dict(zip(axes, map(int, np.ravel(_value(lane, "shape"))), strict=True)) | {"C": 1}
    placed = [_placed(blocks, name) for name in blocks]
    tags, rank = next(iter(blocks.values())).attrs.get("axistags"), placed[0][1].ndim
    block_axes = axes if tags is None else _axes(tags)
    block_axes += "C" * ("C" not in block_axes and rank > len(block_axes))
    if any(block.ndim != len(block_axes) for _, block in placed):
        raise ValueError(f"its blocks of labels do not have the axes {block_axes}")
    layout = Layout(block_axes, tuple(lengths.get(axis, 1) for axis in block_axes))
    strokes = lazy_stack(str(file), partial(_read_box, placed), np.dtype(np.uint8), layout)
    written = _text(_value(lane, "filePath")).replace("\\", "/")
    if "location" in lane and _text(_value(lane, "location")) == "ProjectInternal":
        stem = Path(_text(_value(lane, "nickname"))).name
        image = _value(lane.file, f"Input Data/local_data/{_text(_value(lane, 'datasetId'))}")
    else:
        match = _FILE_AND_DATASET.fullmatch(written)
        path = finder.named(match[1] if match else written, file)
        if path is None:
            raise ValueError(f"its image {written} is missing; put it beside it, or give {option('images')}")
        stem, image = stem_of(path), path / match[2] if match else path
    choices: list[str | None] = [axes, axes.replace("C", ""), strokes.axes + "YX"]
    # An HDF5 or NumPy array has the project's axes, whereas a picture names its own.
    is_picture = isinstance(image, Path) and image.suffix.lower().startswith((".png", ".jp", ".tif", ".bmp"))
    choices.insert(0 if is_picture else len(choices), None)
    for stack in readings(image, written, choices, spacing=index.options.given_spacing):
        if have_same_slices(stack, strokes):
            stack = stack._replace(axes=strokes.axes, shape=strokes.shape)
            return scan_frames(stem, stack, strokes)
    size = size_of(strokes.shape + strokes.slices[0].grid)
    raise ValueError(f"{written} is no longer {size}, as it was painted")


def _placed(blocks: Any, name: str) -> tuple[Window, np.ndarray]:
    """A block says where it lies as text, such as "[0:50,100:150,0:1]"."""
    block = np.asarray(_value(blocks, name))
    edges = list(map(int, re.findall(r"\d+", _text(blocks[name].attrs.get("blockSlice", "")))))
    place = Window(*edges[::2], *edges[1::2])
    if len(edges) != 2 * block.ndim or place.shape != block.shape or block.dtype.kind not in "iu":
        raise ValueError(f"{blocks.name}/{name} is not a block of labels that fits its place")
    return place, block


def _read_box(blocks: list[tuple[Window, np.ndarray]], box: Window) -> np.ndarray:
    values = np.zeros(box.shape, np.uint8)
    for place, block in blocks:
        if place.meets(box):
            shared = place.overlap(box)
            part = values[shared.within(box).slices]
            np.maximum(part, block[shared.within(place).slices], out=part, casting="unsafe")
    return values


def _axes(tags: object) -> str:
    return parse_axes("".join(axis.key for axis in validated(json.loads(_text(tags)), _AxisTags).axes))


def _group(parent: Any, name: str) -> Any:
    if name not in parent or not hasattr(parent[name], "keys"):
        raise ValueError(f"the group {name!r} is missing")
    return parent[name]


def _value(group: Any, name: str) -> Any:
    if name not in group or not hasattr(group[name], "shape"):
        raise ValueError(f"the dataset {name!r} is missing")
    return group[name][()]


def _text(stored: object) -> str:
    return stored.decode() if isinstance(stored, bytes) else str(stored)
