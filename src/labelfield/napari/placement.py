"""Where a layer lies in the world: its pixel size, and the part of it that is in view."""

import math

import numpy as np
from napari import Viewer
from napari.layers import Image

from labelfield.images.spacing import UNKNOWN_UNIT, Spacing
from labelfield.images.tiles import Window
from labelfield.napari.layer_images import LayerImage, Position

PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")

_MOST_PIXELS, _PART_SIDE, _PART_STEP = 2**22, 1024, 256
"""Of a larger plane, only a part around the view's centre is labelled. It moves in steps."""
_NOT_DEPTH = ("t", "time", "frame", "c", "channel")


def placement_of(image: Image) -> dict[str, object]:
    return {name: getattr(image, name) for name in PLACEMENT}


def shape_of(image: Image) -> tuple[int, ...]:
    """At full resolution, and without an axis of colours."""
    return tuple(image.level_shapes[0][: image.ndim].tolist())


def may_have_depth(image: Image) -> bool:
    """Whether there is an axis before height and width that is not named, or measured, as something else."""
    if image.ndim < 3:
        return False
    return image.axis_labels[-3].lower() not in _NOT_DEPTH and "[time]" not in image.units[-3].dimensionality


def spacing_of_layer(image: Image) -> Spacing | None:
    """The scale of the last three axes or two, in the layer's units. None if neither was set."""
    lengths = [
        (abs(float(size)), UNKNOWN_UNIT if str(unit) in ("pixel", "dimensionless") else str(unit))
        for size, unit in zip(image.scale, image.units, strict=True)
    ][-3 if may_have_depth(image) else -2 :]
    return None if set(lengths) == {(1, UNKNOWN_UNIT)} else Spacing.of_axes(lengths)


def part_in_view(viewer: Viewer, layer: Image, image: LayerImage) -> tuple[Position, Window]:
    """The frame that the sliders are at, and the plane of it that is shown."""
    dims, grid, count = viewer.dims, image.grid, len(image.frame_shape)
    world = np.array(dims.point, float)
    world[list(dims.displayed[-2:])] = viewer.scene.camera.center[-2:]
    point = np.round(layer.world_to_data(world)).clip(0, np.subtract(image.shape, 1)).astype(int).tolist()
    shown = [axis - (dims.ndim - len(grid)) for axis in dims.displayed[-2:]]
    if min(shown) < 0:  # A frame has no extent in time, so its own height and width stand in.
        shown = [len(grid) - 2, len(grid) - 1]
    is_large = math.prod(grid[axis] for axis in shown) > _MOST_PIXELS
    spans = [
        (at, at + 1) if axis not in shown else _span_around(at, length) if is_large else (0, length)
        for axis, (at, length) in enumerate(zip(point[count:], grid, strict=True))
    ]
    return tuple(point[:count]), Window(*(start for start, _ in spans), *(stop for _, stop in spans))


def _span_around(centre: int, length: int) -> tuple[int, int]:
    start = max(min(round(centre / _PART_STEP) * _PART_STEP - _PART_SIDE // 2, length - _PART_SIDE), 0)
    return start, min(start + _PART_SIDE, length)
