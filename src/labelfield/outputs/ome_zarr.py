"""OME-Zarr in the version, and with the pyramid, of the image that the results describe."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.images.containers.ome_zarr import Pyramid
from labelfield.images.files import extra_module
from labelfield.images.source import Stack
from labelfield.images.spacing import Spacing
from labelfield.images.views import Resampled
from labelfield.outputs.volumes import chunk_shape, stored_blocks, stored_shape

_LABELS = "labelfield"
_STEPS = "coordinateTransformations"
_VERSIONS = {2: "0.4", 3: "0.5"}
_AXIS_TYPES = {"T": "time", "C": "channel"}
_UNITS = {
    **{"pm": "picometer", "Å": "angstrom", "nm": "nanometer", "µm": "micrometer", "mm": "millimeter"},
    **{"cm": "centimeter", "inch": "inch", "ft": "foot", "m": "meter", "km": "kilometer"},
}


def write_ome_zarr(
    path: Path, stack: Stack, spacing: Spacing | None, colours: np.ndarray | None, nodata: float | None
) -> None:
    """The results are the image. Labels are also its `labels/labelfield`, as the specification has them."""
    zarr, pyramid = extra_module("zarr", "volumes", path), stack.header or _one_level(stack)
    needed = stack.stored_axes + "C" * (stack.slices[0].bands > 1)
    axes = "".join(letter for letter in "TCZYX" if letter in needed)
    if stack.header and set(axes) == set(stack.stored_axes):
        axes = stack.stored_axes
    multiscale = _multiscale(pyramid, stack.stored_axes, axes, spacing)
    version = _VERSIONS[pyramid.zarr_format]

    def group(folder: Path, metadata: dict[str, Any]) -> Any:
        attributes = metadata if version == "0.4" else {"ome": {"version": version, **metadata}}
        return zarr.create_group(folder, zarr_format=pyramid.zarr_format, attributes=attributes)

    own_version = {"version": version} if version == "0.4" else {}
    image = {"multiscales": [multiscale | own_version]}
    root, levels = group(path, image), [dataset["path"] for dataset in multiscale["datasets"]]
    naming = (
        {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
        if version == "0.4"
        else {"dimension_names": [axis["name"] for axis in multiscale["axes"]]}
    )
    for name, shape in zip(levels, pyramid.shapes, strict=True):
        level = _reduced(stack, dict(zip(stack.stored_axes, shape, strict=True)))
        shape, chunks = stored_shape(level, axes), chunk_shape(level, axes)
        array = root.create_array(name, shape=shape, chunks=chunks, dtype=level.slices[0].dtype, **naming)
        for place, values in stored_blocks(level, axes):
            array[place] = values
    if colours is None and nodata is None:
        return
    label: dict[str, Any] = {"source": {"image": "../../"}, **own_version}
    if colours is not None:
        label["colors"] = [
            {"label-value": value, "rgba": [*colour, 0 if value == nodata else 255]}
            for value, colour in enumerate(colours.tolist())
            if any(colour) or value in (0, nodata)
        ]
    group(path / "labels", {"labels": [_LABELS]})
    group(path / "labels" / _LABELS, image | {"image-label": label})
    for name in levels:
        shutil.copytree(path / name, path / "labels" / _LABELS / name)


def _one_level(stack: Stack) -> Pyramid:
    """The geometry of a plain Zarr array."""
    scale = {"type": "scale", "scale": [1.0] * len(stack.stored_axes)}
    axes = [_axis(letter) for letter in stack.stored_axes]
    multiscale = {"axes": axes, "datasets": [{_STEPS: [scale]}]}
    return Pyramid(2, multiscale, [stored_shape(stack, stack.stored_axes)], None)


def _axis(letter: str) -> dict[str, str]:
    return {"name": letter.lower(), "type": _AXIS_TYPES.get(letter, "space")}


def _multiscale(pyramid: Pyramid, stored: str, axes: str, spacing: Spacing | None) -> dict[str, Any]:
    """The image's `multiscales` entry for these axes, rescaled if the user gave another spacing."""
    described = {letter: dict(axis) for letter, axis in zip(stored, pyramid.multiscale["axes"], strict=True)}
    datasets, factors = pyramid.multiscale["datasets"], {}
    shared = pyramid.multiscale.get(_STEPS, [])
    if spacing and (not pyramid.spacing or spacing.sizes != pyramid.spacing.sizes[-len(spacing.sizes) :]):
        steps = datasets[0][_STEPS] + shared
        scales = np.prod([step["scale"] for step in steps if "scale" in step], axis=0)
        for letter, size in zip("XYZ", spacing.sizes[::-1], strict=False):
            factors[letter] = size / float(scales[stored.index(letter)])
    if spacing and spacing != pyramid.spacing and spacing.unit in _UNITS:
        for letter in "XYZ"[: len(spacing.sizes)]:
            described[letter]["unit"] = _UNITS[spacing.unit]

    def for_axes(step: dict[str, Any], factors: dict[str, float]) -> dict[str, Any]:
        kind = step["type"]
        values = dict(zip(stored, step[kind], strict=True))
        return {"type": kind, kind: [values.get(a, float(kind == "scale")) * factors.get(a, 1) for a in axes]}

    levels = [
        {"path": str(number), _STEPS: [for_axes(step, factors) for step in level[_STEPS]]}
        for number, level in enumerate(datasets)
    ]
    multiscale = {"name": _LABELS, "axes": [described.get(a, _axis(a)) for a in axes], "datasets": levels}
    return multiscale | ({_STEPS: [for_axes(step, {}) for step in shared]} if shared else {})


def _reduced(stack: Stack, sizes: dict[str, int]) -> Stack:
    """A level of the pyramid. Labels cannot be averaged, so each voxel takes the value at its centre."""
    depth = sizes["Z"] if stack.depth > 1 else 1
    kept = [(2 * index + 1) * stack.depth // (2 * depth) for index in range(depth)]
    starts = range(0, len(stack.slices), stack.depth)
    slices = tuple(
        Resampled(stack.slices[start + at], (sizes["Y"], sizes["X"])) for start in starts for at in kept
    )
    return stack._replace(slices=slices, shape=(*stack.shape[:-1], depth) if stack.depth > 1 else stack.shape)
