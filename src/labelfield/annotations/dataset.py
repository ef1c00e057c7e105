"""The one dataset type: images or volumes with masks, objects or boxes, read only when they are needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED, Classes
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window, cut_tiles

Kind = Literal["masks", "objects", "boxes"]

MaskReader = Callable[[Window | None], np.ndarray]
"""Gives a number for each pixel of a window (None: the whole image). It can be pickled."""

_BLOCK = (32, 512, 512)  # How finely the readers record where a large image is labelled.
MAX_UNLABELLED, _UNLABELLED_SLICES = 64, 8


class Box(NamedTuple):
    """A class index and a rectangle in pixels, from 0, ends excluded."""

    label: int
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(frozen=True)
class Sample:
    """One image or volume, and its labels."""

    stem: str
    image: ImageSource
    mask: MaskReader | None = None
    boxes: tuple[Box, ...] = ()
    labelled: tuple[Window, ...] | None = None
    """Windows that together hold every labelled pixel; None if labels may be anywhere.

    In a volume each is one voxel thick, and lies in a labelled slice. Those of slices that cross overlap.
    """
    external_scores: tuple[ImageSource, ...] = ()
    """Each outside model's class probabilities, as bands."""
    objects: MaskReader | None = None
    """None if the labels do not tell one object from another."""
    block: int | None = None
    """Samples with the same number, such as neighbouring slices, are held out together."""

    def may_be_labelled(self, window: Window) -> bool:
        """False if the window is known, without reading it, to hold no labelled pixel."""
        return self.labelled is None or any(map(window.meets, self.labelled))

    def read_mask(self, window: Window | None = None) -> np.ndarray:
        """Class indices as uint8 in the window's shape, with `UNLABELLED` where the class is not known."""
        assert self.mask is not None
        return self.mask(window)

    def read_objects(self, window: Window | None = None) -> np.ndarray:
        """Object numbers as int32 in the window's shape, with 0 on background and unlabelled pixels.

        An object has the same number in every window. Some numbers may be unused.
        """
        assert self.objects is not None
        return self.objects(window)

    def planes(self) -> list[Sample]:
        """A 2-D sample for each labelled z-slice of a volume. An image is its own only plane."""
        if len(self.image.grid) == 2:
            return [self]
        windows_at: dict[int, list[Window]] = {}
        for window in (self.image.bounds,) if self.labelled is None else self.labelled:
            for z in range(window.start[0], window.stop[0]):
                windows_at.setdefault(z, []).append(window.face(0))
        return [self.plane(z, 0, tuple(windows_at[z])) for z in sorted(windows_at)]

    def plane(self, index: int, axis: int = 0, labelled: tuple[Window, ...] | None = None) -> Sample:
        """The 2-D sample at `index` along z (axis 0), y (1) or x (2) of a volume."""
        image = self.image.plane(index, axis)
        return Sample(
            f"{self.stem}_{('', 'y', 'x')[axis]}{index + 1}",
            image,
            self.mask and partial(_read_plane, self.mask, index, axis, image.bounds),
            labelled=None if labelled is None or image.bounds in labelled else labelled,
            external_scores=tuple(scores.plane(index, axis) for scores in self.external_scores),
            objects=self.objects and partial(_read_plane, self.objects, index, axis, image.bounds),
        )


@dataclass(frozen=True)
class Dataset:
    """Labelled images, or labelled volumes, that share one list of classes."""

    samples: tuple[Sample, ...]
    classes: Classes
    kind: Kind
    """Objects have masks too. Masks that were drawn as shapes have objects too."""
    split: str | None = None
    """The split that was read; None if the data has none."""
    splits: tuple[str, ...] = ()
    """Every split that the data has. "valid" and "validation" are both called "val"."""
    format: str = "arrays"
    decisions: tuple[str, ...] = ()
    """What was decided from the files, each with the option that overrides it."""
    skipped: tuple[str, ...] = ()
    """What was left out, and why."""
    unlabelled: tuple[ImageSource, ...] = ()
    """Some of the split's images that have no labels, with the same bands and axes as the others."""

    def __len__(self) -> int:
        return len(self.samples)

    def planes(self) -> Dataset:
        """The dataset with each volume replaced by its labelled z-slices, and a few others as unlabelled."""
        unlabelled = [image for image in self.unlabelled if len(image.grid) == 2]
        for sample in (*self.samples, *(Sample("", image, labelled=()) for image in self.unlabelled)):
            if len(sample.image.grid) == 3 and sample.labelled is not None:
                taken = {z for window in sample.labelled for z in range(window.start[0], window.stop[0])}
                spare = [z for z in range(sample.image.grid[0]) if z not in taken]
                unlabelled += map(sample.image.plane, spread(spare, _UNLABELLED_SLICES))
        planes = tuple(plane for sample in self.samples for plane in sample.planes())
        return replace(self, samples=planes, unlabelled=tuple(spread(unlabelled, MAX_UNLABELLED)))


def blocks_of(grid: tuple[int, ...]) -> list[Window]:
    """Windows that cover an image or a volume, each small enough to read at once."""
    return [tile.core for tile in cut_tiles(grid, _BLOCK[-len(grid) :])]


def spread[Item](items: list[Item], most: int) -> list[Item]:
    """At most so many of the items, evenly spaced."""
    count = min(most, len(items))
    return [items[(2 * at + 1) * len(items) // (2 * count)] for at in range(count)]


def read_labelled(objects: MaskReader, mask: MaskReader, window: Window | None) -> np.ndarray:
    """The numbers of `objects`, with 0 wherever `mask` is unlabelled."""
    return objects(window) * (mask(window) != UNLABELLED)


def _read_plane(read: MaskReader, index: int, axis: int, whole: Window, window: Window | None) -> np.ndarray:
    return read((window or whole).through(axis, index, index + 1)).squeeze(axis)
