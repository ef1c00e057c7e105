"""What is painted on an image, as the samples of a data set. This knows no Qt or napari."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.annotations.masks.scan import labelled_slices
from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Window
from labelfield.napari.layer_images import LayerImage, Position
from labelfield.napari.sparse import SparseArray

_GROUP_SIDES = (64, 512, 512)
"""Paint is looked at in windows of at most these sides."""


@dataclass(frozen=True, eq=False)
class PaintedImage:
    image: LayerImage
    strokes: SparseArray
    """Uint8: 0 where unpainted, or else one more than the class."""
    objects: SparseArray
    """A number for each painted object, and 0 elsewhere."""

    def with_objects_as_strokes(self, background: int, usual: int) -> Self:
        """Paint each object with the class that is most painted in it, or else with the `usual` one."""
        votes = np.zeros((self.objects.max() + 1, UNLABELLED + 1), np.int64)
        for place, numbers in self.objects.blocks.items():
            if place in self.strokes.blocks:
                np.add.at(votes, (numbers, self.strokes.blocks[place]), 1)
        votes[:, [0, background + 1]] = 0
        of_objects = np.where(votes.any(axis=1), votes.argmax(axis=1), usual + 1).astype(np.uint8)
        strokes = SparseArray.copy_of(self.strokes)
        for place, numbers in self.objects.blocks.items():
            strokes.blocks[place] = np.where(numbers, of_objects[numbers], strokes.blocks.get(place, 0))
        return replace(self, strokes=strokes)

    def samples(self, with_objects: bool) -> Iterator[Sample]:
        """One for each painted frame. If there is none, the first frame, without labels."""
        painted = self._windows() or {(0,) * len(self.image.frame_shape): ()}
        for position, windows in painted.items():
            frame = self.image.frame(position)
            yield Sample(
                re.sub(r"[^\w-]+", "_", "_".join([self.image.name, *map(str, position)])),
                frame,
                partial(_read_mask, self.strokes, position, frame.bounds),
                labelled=windows,
                objects=partial(_read_numbers, self.objects, position, frame.bounds)
                if with_objects
                else None,
            )

    def _windows(self) -> dict[Position, tuple[Window, ...]]:
        """For each frame, windows that hold all its paint. Those in a volume are one voxel thick."""
        count = len(self.image.frame_shape)
        groups: dict[tuple[Position, tuple[int, ...]], list[Window]] = {}
        for box in self.strokes.boxes():
            window = Window(*box.start[count:], *box.stop[count:])
            group = tuple(np.floor_divide(window.start, _GROUP_SIDES[-len(window.start) :]))
            for position in product(*map(range, box.start[:count], box.stop[:count], strict=True)):
                groups.setdefault((position, group), []).append(window)
        found: dict[Position, tuple[Window, ...]] = {}
        for (position, _), boxes in sorted(groups.items()):
            axes = len(self.image.grid)
            window = Window(*np.min(boxes, axis=0)[:axes].tolist(), *np.max(boxes, axis=0)[axes:].tolist())
            if (known := self.strokes[(*position, *window.slices)] > 0).any():
                parts = labelled_slices(known, window) if axes == 3 else [window]
                found[position] = (*found.get(position, ()), *parts)
        return found


def painted_planes(sample: Sample) -> list[Sample]:
    """A 2-D sample for each plane of a volume that is painted, along any axis."""
    if len(sample.image.grid) == 2:
        return [sample]
    planes: dict[tuple[int, int], list[Window]] = {}
    for window in sample.labelled or ():
        axis = window.shape.index(1)
        planes.setdefault((axis, window.start[axis]), []).append(window.face(axis))
    found = [sample.plane(index, axis, tuple(faces)) for (axis, index), faces in sorted(planes.items())]
    for plane in found:
        plane.image.spacing = None  # Planes are taken pixel for pixel, however far apart the slices lie.
    return found


def _read_numbers(paint: SparseArray, position: Position, whole: Window, window: Window | None) -> np.ndarray:
    return paint[(*position, *(window or whole).slices)].astype(np.int32)


def _read_mask(strokes: SparseArray, position: Position, whole: Window, window: Window | None) -> np.ndarray:
    return strokes[(*position, *(window or whole).slices)] - np.uint8(1)  # Unpainted wraps to UNLABELLED.
