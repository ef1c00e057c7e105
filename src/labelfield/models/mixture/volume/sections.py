"""The labelled planes of volumes, as the images that the stages learn from."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample, spread
from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Tile, Window, cut_tiles
from labelfield.learning.metrics import confusion
from labelfield.models.mixture.statistics import LabelStatistics
from labelfield.models.mixture.volume.geometry import are_cubes, slice_distance

_NEIGHBOURHOOD = 8
"""Slices that lie no more pixels apart than this, or that touch, are held out together."""
_MORE_AREA, _FEWER_BOUNDARIES = 3, 1.25
"""Slices across z are the quickest to read, so another axis must be better by these factors."""
_PROBES, _PROBE_SIDE = 16, 128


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
    """The axis to cut slices across: that of the labelled planes or, in whole volumes, the best one."""
    areas = np.zeros(3)
    for volume in volumes.samples:
        if volume.labelled is None:
            sizes = np.array(volume.image.spacing.sizes if volume.image.spacing else (1, 1, 1))
            if not are_cubes(sizes.max() / sizes.min()):
                return int(sizes.argmax())
            return _best_axis(volumes) if are_cubes(slice_distance(volume.image, 0)) else 0
        for (axis, _), faces in _labelled_faces(volume, 0).items():
            areas[axis] += sum(math.prod(face.shape) for face in faces)
    return int(np.argmax(areas * (_MORE_AREA, 1, 1)))


def sections(volumes: Dataset, main: int, folds: int) -> Dataset:
    """A `Section` for each labelled plane. Each volume is one block if there are enough for the folds."""
    found, block = [], 0
    for volume in volumes.samples:
        faces = _labelled_faces(volume, main)
        for axis in sorted({axis for axis, _ in faces}):
            indices = np.array(sorted(index for own, index in faces if own == axis))
            distance, last = slice_distance(volume.image, axis), -math.inf
            for consecutive in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
                run = range(consecutive[0], consecutive[-1] + 1)
                block += len(volumes) < folds and (run[0] - last) * distance > _NEIGHBOURHOOD
                for index in run:
                    plane = replace(volume.plane(index, axis, tuple(faces[axis, index])), block=block)
                    plane.image.spacing = None  # The volume is at the model's scale already.
                    found.append(
                        Section(
                            **vars(plane), volume=volume, axis=axis, index=index, distance=distance, run=run
                        )
                    )
                last = run[-1]
        block += 1
    return replace(volumes, samples=tuple(found), unlabelled=volumes.planes().unlabelled)


def located(statistics: LabelStatistics) -> list[tuple[Section, Tile]]:
    """The labelled tiles that were found in `sections`."""
    return [(section, tile) for section, tile in statistics.patches if isinstance(section, Section)]


def _labelled_faces(volume: Sample, main: int) -> dict[tuple[int, int], list[Window]]:
    """By axis and index, the windows of the labelled planes. A whole volume is cut across the `main` axis."""
    faces = defaultdict(list)
    for window in (volume.image.bounds,) if volume.labelled is None else volume.labelled:
        axis = window.shape.index(1) if 1 in window.shape else main
        for index in range(window.start[axis], window.stop[axis]):
            faces[axis, index].append(window.face(axis))
    return faces


def _best_axis(volumes: Dataset) -> int:
    """A slice cannot show a boundary that lies along it. Each pair of classes that meet counts alike."""
    count = len(volumes.classes)
    whole = (volume for volume in volumes.samples if volume.labelled is None)
    probes = [(volume, tile.core) for volume in whole for tile in cut_tiles(volume.image.grid, _PROBE_SIDE)]
    meetings = np.zeros((3, count, count))
    for volume, window in spread(probes, _PROBES):
        mask = volume.read_mask(window)
        for axis, table in enumerate(meetings):
            planes = np.moveaxis(mask, axis, 0)
            meet = (planes[1:] != planes[:-1]) & (np.maximum(planes[1:], planes[:-1]) != UNLABELLED)
            table += confusion(planes[1:][meet], planes[:-1][meet], count)
    meetings += meetings.swapaxes(1, 2)
    hidden = (meetings / np.maximum(meetings.sum(axis=0), 1)).sum(axis=(1, 2))
    return int(np.argmin(hidden * (1, _FEWER_BOUNDARIES, _FEWER_BOUNDARIES)))
