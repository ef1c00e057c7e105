"""Find the axis of classes in an outside model's scores, and open them with a band for each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.layout import Layout, UnknownAxesError
from labelfield.images.opening import open_stack
from labelfield.images.score_forms import class_axis
from labelfield.images.source import ImageSource, Stack, Volume
from labelfield.images.views import Joined


def file_channels(path: Path, stack: Stack) -> ImageSource:
    """A file's scores. Where it has several slices for each of the stack's, those are the channels."""
    try:
        stored = open_stack(path, raw=True)
    except UnknownAxesError as error:
        outer = _outer_axes(stack)
        stored = open_stack(path, axes=outer + "CYX"[len(outer) - error.ndim :], raw=True)
    count = len(stack.slices)
    is_by_class = stored.shape[1:] == stack.shape and stored.slices[0].bands == 1
    if not (is_by_class or (len(stored.slices) == count and stored.depth in (1, stack.depth, count))):
        raise InputError(f"{path}: it has {len(stored.slices)} slices, but {stack.name} has {count}")
    slices = stored.slices
    if len(slices) > count:
        slices = tuple(Joined(slices[at::count]) for at in range(count))
    return Volume(slices, str(path)) if stack.axes else slices[0]


def array_channels(
    name: str, array: Any, stack: Stack, class_count: int | None, open_as: Callable[..., Stack]
) -> ImageSource:
    """An array's scores, opened by `open_as` with the order of axes that fits the stack."""
    outer = _outer_axes(stack)
    orders = [outer + "YX", outer + "CYX", "C" + outer + "YX", outer + "YXC"]
    if not outer:
        orders += ["TCYX", "TYXC"]  # A batch of one.
    layouts = [Layout(axes, tuple(array.shape)) for axes in dict.fromkeys(orders) if len(axes) == array.ndim]
    layouts = [layout for layout in layouts if layout.slice_shape == stack.shape]
    if not layouts or 0 in array.shape or array.dtype.kind not in "biuf":
        sizes = "".join(f"{size} x " for size in stack.shape)
        raise InputError(
            f"{name}: expected numbers as {sizes}classes x height x width, got {array.dtype} {array.shape}"
        )
    if outer and len(layouts) > 1:  # With as many classes as slices, only the values can tell them apart.
        corner = np.asarray(array[(slice(0, UNLABELLED),) * (array.ndim - 2) + (slice(0, 8),) * 2], float)
        sum_to_one = [one for one in layouts if np.allclose(corner.sum(one.axes.index("C")), 1, atol=0.01)]
        layouts = sum_to_one or layouts
    readings = {layout.axes.find("C"): (layout.image_shape[2], *layout.image_shape[:2]) for layout in layouts}
    axis = class_axis(name, readings, stack.slices[0], class_count)
    slices = open_as(axes=next(one.axes for one in layouts if one.axes.find("C") == axis)).slices
    return Volume(slices, name) if outer else slices[0]


def _outer_axes(stack: Stack) -> str:
    """Letters for a stack's own axes. Which they are does not matter, as long as their order is kept."""
    return "TZ"[-len(stack.axes) :] if stack.axes else ""
