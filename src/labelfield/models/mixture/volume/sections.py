"""The labelled planes of volumes, as the images that the stages learn from."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.images.tiles import Tile, Window
from labelfield.models.mixture.statistics import LabelStatistics
from labelfield.models.mixture.volume.geometry import are_cubes, slice_distance

_NEIGHBOURHOOD = 8
"""Slices that lie no more pixels apart than this, or that touch, are held out together."""
_Z_PREFERENCE = 3
"""Slices across z are the quickest to read, so another axis needs this many times their labelled area."""


@dataclass(frozen=True, kw_only=True)
class Section(Sample):
    """A labelled plane, which knows where in its volume it lies."""

    volume: Sample
    axis: int
    index: int
    distance: float
    """To the next plane, in pixels."""
    run: range
    """The planes around it that are all labelled."""


def main_axis(volumes: Dataset) -> int:
    """The axis across which most of the labelled planes lie."""
    areas = np.zeros(3)
    for volume in volumes.samples:
        for (axis, _), faces in _labelled_faces(volume).items():
            areas[axis] += sum(math.prod(face.shape) for face in faces)
    return int(np.argmax(areas * (_Z_PREFERENCE, 1, 1)))


def sections(volumes: Dataset, folds: int) -> Dataset:
    """A `Section` for each labelled plane. Each volume is one block if there are enough for the folds."""
    found, block = [], 0
    for volume in volumes.samples:
        faces = _labelled_faces(volume)
        for axis in sorted({axis for axis, _ in faces}):
            indices = np.array(sorted(index for own, index in faces if own == axis))
            distance, last = slice_distance(volume.image, axis), -math.inf
            for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
                block += len(volumes) < folds and (run[0] - last) * distance > _NEIGHBOURHOOD
                span, last = range(run[0], run[-1] + 1), run[-1]
                for index in span:
                    plane = replace(volume.plane(index, axis, tuple(faces[axis, index])), block=int(block))
                    plane.image.spacing = None  # The volume is at the model's scale already.
                    found.append(
                        Section(
                            **vars(plane), volume=volume, axis=axis, index=index, distance=distance, run=span
                        )
                    )
        block += 1
    return replace(volumes, samples=tuple(found), unlabelled=volumes.planes().unlabelled)


def located(statistics: LabelStatistics) -> list[tuple[Section, Tile]]:
    """The labelled tiles that were found in `sections`."""
    return [(section, tile) for section, tile in statistics.patches if isinstance(section, Section)]


def _labelled_faces(volume: Sample) -> dict[tuple[int, int], list[Window]]:
    """By axis and index, the windows of the labelled planes. Whole volumes are cut on the coarsest axis."""
    image, faces = volume.image, defaultdict(list)
    sizes = np.array(image.spacing.sizes if image.spacing else (1, 1, 1))
    coarsest = 0 if are_cubes(sizes.max() / sizes[0]) else int(sizes.argmax())
    for window in (image.bounds,) if volume.labelled is None else volume.labelled:
        axis = window.shape.index(1) if 1 in window.shape else coarsest
        for index in range(window.start[axis], window.stop[axis]):
            faces[axis, index].append(window.face(axis))
    return faces
