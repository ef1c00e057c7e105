"""The one dataset type: images or volumes with masks, objects or boxes, read only when they are needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from labelfield.classes import Classes
from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window

Kind = Literal["masks", "objects", "boxes"]

MaskReader = Callable[[Window | None], np.ndarray]
"""Gives a number for each pixel of a window (None: the whole image). It can be pickled."""

BLOCK_SIDE = 512
"""How finely the readers record where a large image is labelled."""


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

    def may_be_labelled(self, window: Window) -> bool:
        """False if the window is known, without reading it, to hold no labelled pixel."""
        return self.labelled is None or any(min(window.overlap(other).shape) > 0 for other in self.labelled)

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

    def planes(self) -> list["Sample"]:
        """A 2-D sample for each labelled z-slice of a volume. An image is its own only plane."""
        if len(self.image.grid) == 2:
            return [self]
        windows_at: dict[int, list[Window]] = {}
        for window in (self.image.bounds,) if self.labelled is None else self.labelled:
            for z in range(window.start[0], window.stop[0]):
                windows_at.setdefault(z, []).append(Window(*window.start[1:], *window.stop[1:]))
        return [self._plane(z, tuple(windows_at[z])) for z in sorted(windows_at)]

    def _plane(self, z: int, labelled: tuple[Window, ...]) -> "Sample":
        image = _Plane(self.image, z)
        return Sample(
            f"{self.stem}_{z + 1}",
            image,
            self.mask and partial(_read_plane, self.mask, z, image.bounds),
            labelled=None if image.bounds in labelled else labelled,
            external_scores=tuple(_Plane(scores, z) for scores in self.external_scores),
            objects=self.objects and partial(_read_plane, self.objects, z, image.bounds),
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

    def __len__(self) -> int:
        return len(self.samples)

    def planes(self) -> "Dataset":
        """The dataset with each volume replaced by its labelled z-slices."""
        return replace(self, samples=tuple(plane for sample in self.samples for plane in sample.planes()))


class _Plane(DerivedSource):
    def __init__(self, volume: ImageSource, z: int) -> None:
        super().__init__(volume)
        self.shape, self._z = volume.shape[1:], z
        self.spacing = volume.spacing and volume.spacing._replace(sizes=volume.spacing.sizes[-2:])

    def read(self, window: Window | None = None) -> np.ndarray:
        return _read_plane(self.base.read, self._z, self.bounds, window)


def _read_plane(read: MaskReader, z: int, whole: Window, window: Window | None) -> np.ndarray:
    window = window or whole
    return read(Window(z, *window.start, z + 1, *window.stop))[0]
