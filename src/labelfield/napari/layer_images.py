"""The arrays of image layers as lazy sources. This knows no Qt or napari."""

import math
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from labelfield import InputError
from labelfield.images.files import recent_blocks
from labelfield.images.opening import open_stack
from labelfield.images.source import ImageSource, Stack, native
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window
from labelfield.images.views import resolve_alpha, with_bands

Position = tuple[int, ...]
"""A frame's index along the axes before its own; empty if there is only one frame."""

_COMPARED_SIDE = 1024
"""A layer is taken to show its file if they agree on a window of this side, in the middle slice."""


@dataclass(frozen=True, eq=False)
class LayerImage:
    """What some layers show together: frames, which are images or volumes, with those layers as bands."""

    name: str
    arrays: tuple[Any, ...]
    """Perhaps lazy. Each has `shape`, with or without a last axis of colours."""
    shape: tuple[int, ...]
    may_be_volume: bool = False
    """Whether the axis before height and width is depth, unless the file says otherwise."""
    spacing: Spacing | None = None
    """The layer's own, which overrides the file's."""
    file: str | None = None
    """The file that napari opened, if there is one layer."""
    identity: UUID = field(default_factory=uuid4)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """The shape of a frame."""
        has_depth = self.may_be_volume and len(self.shape) > 2 and self.shape[-3] > 1
        return (
            self.shape[-3:] if has_depth and (not self._stored or self._stored.depth > 1) else self.shape[-2:]
        )

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The lengths of the axes that lead from frame to frame."""
        return self.shape[: -len(self.grid)]

    def frame(self, position: Position) -> ImageSource:
        """A frame as `predict` would read it, with the bands, nodata and pixel size of its file."""
        source: ImageSource = _LayerSource(self, position)
        if self._stored is None:
            source = _without_idle_alpha(source)
        else:
            frames = self._stored.frames if len(self.grid) == 3 else self._stored.slices
            stored = frames[int(np.ravel_multi_index(position, self.frame_shape)) if position else 0]
            if self._is_as_read:  # Then the layer's own pixels serve, with any edits.
                for name in ("nodata", "valid", "spacing", "georeference", "has_alpha"):
                    setattr(source, name, getattr(stored, name))
            else:
                source = copy(stored)
        if self.spacing is not None:
            source.spacing = self.spacing._replace(sizes=self.spacing.sizes[-len(self.grid) :])
        return source

    def stack(self) -> Stack:
        """All the frames."""
        stacks = [open_stack(self.frame(position)) for position in np.ndindex(self.frame_shape)]
        slices = tuple(image for stack in stacks for image in stack.slices)
        axes = "T" * len(self.frame_shape) + stacks[0].axes
        return Stack(slices, axes, self.shape[:-2], stacks[0].spacing, self.name)

    @cached_property
    def _stored(self) -> Stack | None:
        """The file, unless the layer or the file has changed, or napari lays it out otherwise."""
        if self.file is None:
            return None
        with suppress(InputError):
            stack = open_stack(self.file)
            if self._agrees_with(stack) or self._agrees_with(open_stack(self.file, raw=True)):
                return stack
        return None

    @cached_property
    def _is_as_read(self) -> bool:
        """False if the file's values need interpreting, as with a palette or a transparent border."""
        return self._stored is not None and self._agrees_with(self._stored)

    def _agrees_with(self, stack: Stack) -> bool:
        lengths = tuple(length for length in self.shape[:-2] if length > 1)
        if (stack.shape, stack.slices[0].grid) != (lengths, self.shape[-2:]):
            return False
        middle, centre = len(stack.slices) // 2, [side // 2 for side in self.shape[-2:]]
        window = Window(*centre, *centre).grown(_COMPARED_SIDE // 2).overlap(stack.slices[0].bounds)
        position = np.unravel_index(middle, self.shape[:-2]) if len(self.shape) > 2 else ()
        shown = np.atleast_3d(self.arrays[0][(*map(int, position), *window.slices)])
        return np.array_equal(stack.slices[middle].read(window), shown, equal_nan=True)


class _LayerSource(ImageSource):
    def __init__(self, image: LayerImage, position: Position) -> None:
        self.name, self._image, self._position = "_".join([image.name, *map(str, position)]), image, position
        # Where one of several layers is in colour, its alpha is no band.
        most = 4 if len(image.arrays) == 1 else 3
        self._counts = [min(math.prod(array.shape[len(image.shape) :]), most) for array in image.arrays]
        self.shape, self.has_alpha = (*image.grid, sum(self._counts)), self._counts == [4]
        self.dtype = native(np.result_type(*(array.dtype for array in image.arrays)))

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        if all(isinstance(array, np.ndarray) for array in self._image.arrays):
            return self._computed(window)
        # Every stroke trains on the same windows again, and a lazy array would compute them again.
        return recent_blocks.get(
            (self._image.identity, self._position, window), partial(self._computed, window)
        )

    def _computed(self, window: Window) -> np.ndarray:
        parts = [
            np.asarray(array[(*self._position, *window.slices)]).reshape(*window.shape, -1)[..., :count]
            for array, count in zip(self._image.arrays, self._counts, strict=True)
        ]
        return np.concatenate(parts, axis=-1, dtype=self.dtype)


def _without_idle_alpha(source: ImageSource) -> ImageSource:
    """A volume's middle slice shows whether its fourth band is a measurement."""
    if len(source.grid) == 2:
        return resolve_alpha(source)
    return with_bands(source, resolve_alpha(source.plane(source.grid[0] // 2)).bands)
