"""The one dataset type: images with masks or boxes, read only when they are needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from labelfield.data.classes import Classes
from labelfield.data.source import ImageSource
from labelfield.data.tiles import Window

MaskReader = Callable[[Window | None], np.ndarray]
"""Gives the class indices of a window (None: the whole image) as uint8. It can be pickled."""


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

    def __len__(self) -> int:
        return len(self.samples)
