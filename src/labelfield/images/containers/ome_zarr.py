"""OME-Zarr 0.4 and 0.5 at full resolution, and plain Zarr arrays, through zarr."""

import math
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from labelfield.errors import InputError
from labelfield.images.arrays import Chunked, box_of, lazy_stack
from labelfield.images.files import extra_module
from labelfield.images.layout import Layout, are_axes, unnamed_layout
from labelfield.images.source import Stack
from labelfield.images.spacing import UNKNOWN_UNIT, Spacing


class Pyramid(NamedTuple):
    """The geometry of an OME-Zarr image."""

    zarr_format: int
    multiscale: dict[str, Any]
    """Its entry in the `multiscales` metadata."""
    shapes: list[tuple[int, ...]]
    """Of each level."""
    spacing: Spacing | None


def open_zarr(path: Path, axes: str | None, raw: bool) -> Stack:
    """With `raw`, an image that has labels gives those."""
    zarr = extra_module("zarr", "volumes", path)
    node = zarr.open(zarr.storage.LocalStore(path.absolute(), read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        named = "".join(name or "?" for name in getattr(node.metadata, "dimension_names", None) or ()).upper()
        return _stack(path, node, unnamed_layout(path, node.shape, named if are_axes(named) else axes))
    group = _image_group(path, node, raw)
    multiscale = _metadata(group)["multiscales"][0]
    if not isinstance(multiscale.get("axes", [""])[0], dict):
        raise InputError(f"{path}: OME-Zarr before version 0.4 is not read; convert it")
    levels = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    letters = _letters(multiscale["axes"])
    spacing = _spacing(multiscale, letters)
    pyramid = Pyramid(group.metadata.zarr_format, multiscale, [level.shape for level in levels], spacing)
    stack = _stack(path, levels[0], Layout(letters, levels[0].shape))
    return stack.with_spacing(spacing)._replace(header=pyramid)


def _metadata(group: Any) -> dict[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _image_group(path: Path, group: Any, raw: bool) -> Any:
    if "bioformats2raw.layout" in _metadata(group) and "0" in group and "1" not in group:
        group = group["0"]
    if "multiscales" not in _metadata(group):
        raise InputError(f"{path}: it is not one image; give the folder of an image inside it")
    names = _metadata(group["labels"]).get("labels", []) if raw and "labels" in group else []
    if len(names) > 1:
        raise InputError(f"{path}: it has the labels {', '.join(names)}; give the folder of one of them")
    return group["labels"][names[0]] if names else group


def _letters(axes: list[dict[str, Any]]) -> str:
    """An axis is known by its type. Those of space are z, y and x in that order, unless named otherwise."""
    kinds = [one.get("type") or ("space" if one["name"].lower() in "zyx" else one["name"]) for one in axes]
    names = [axis["name"].upper() for axis, kind in zip(axes, kinds, strict=True) if kind == "space"]
    usual = "ZYX"[-len(names) :]
    space = iter(names if set(names) == set(usual) else usual)
    others = {"time": "T", "t": "T"}
    return "".join(next(space) if kind == "space" else others.get(kind, "C") for kind in kinds)


def _spacing(multiscale: dict[str, Any], letters: str) -> Spacing | None:
    owners = multiscale["datasets"][0], multiscale
    steps = [step for owner in owners for step in owner.get("coordinateTransformations", [])]
    scales = [step["scale"] for step in steps if "scale" in step]
    lengths = [
        (math.prod(scale[axis] for scale in scales), multiscale["axes"][axis].get("unit") or UNKNOWN_UNIT)
        for axis in (letters.index(letter) for letter in "ZYX" if letter in letters)
    ]
    # The scale is required, so an image that is not calibrated has ones.
    return None if set(lengths) == {(1, UNKNOWN_UNIT)} else Spacing.of_axes(lengths)


def _stack(path: Path, array: Any, layout: Layout) -> Stack:
    chunks = Chunked(path, partial(box_of, array), array.shape, array.chunks, array.dtype)
    return lazy_stack(path, chunks, array.dtype, layout)._replace(container="ome-zarr")
