"""The one dataset type: images with masks or boxes, read only when they are needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from labelfield.classes import Classes
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

MaskReader = Callable[[Window | None], np.ndarray]
"""Gives the class indices of a window (None: the whole image) as uint8. It can be pickled."""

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
    """One image and its labels."""

    stem: str
    image: ImageSource
    mask: MaskReader | None = None
    boxes: tuple[Box, ...] = ()
    labelled: tuple[Window, ...] | None = None
    """Windows that together hold every labelled pixel; None if labels may be anywhere."""
    external_scores: tuple[ImageSource, ...] = ()
    """Each outside model's class probabilities, as bands."""

    def may_be_labelled(self, window: Window) -> bool:
        """False if the window is known, without reading it, to hold no labelled pixel."""
        return self.labelled is None or any(min(window.overlap(other).shape) > 0 for other in self.labelled)

    def read_mask(self, window: Window | None = None) -> np.ndarray:
        """Class indices, height x width, with `UNLABELLED` where the class is not known."""
        assert self.mask is not None
        return self.mask(window)


@dataclass(frozen=True)
class Dataset:
    """Labelled images that share one list of classes."""

    samples: tuple[Sample, ...]
    classes: Classes
    kind: Literal["masks", "boxes"]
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
