"""What a model says of each pixel, and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from labelfield.classes import UNLABELLED, Classes
from labelfield.errors import InputError
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.runtime.compiled import kernel


class Labelling(NamedTuple):
    labels: np.ndarray
    """(H, W) uint8 class indices, with `UNLABELLED` where the image holds no measurement."""
    probabilities: np.ndarray | None = None
    """(H, W, L) float32."""

    @classmethod
    def blank(cls, shape: tuple[int, ...], class_count: int, probabilities: bool) -> "Labelling":
        """The labelling of an area with no measurements, where every class is as likely as the next."""
        labels = np.full(shape[:2], UNLABELLED, np.uint8)
        if not probabilities:
            return cls(labels)
        return cls(labels, np.full((*shape[:2], class_count), 1 / class_count, np.float32))

    def without(self, missing: np.ndarray | None) -> "Labelling":
        """Blank, in place, the pixels (H, W) that hold no measurement."""
        if missing is not None:
            self.labels[missing] = UNLABELLED
            if self.probabilities is not None:
                self.probabilities[missing] = 1 / self.probabilities.shape[2]
        return self

    def uncertainty(self) -> np.ndarray:
        """(H, W) float32: one minus the lead of the likeliest class over the next; 0 where unlabelled."""
        if self.probabilities is None:
            raise ValueError("uncertainty needs a labelling that was made with probabilities")
        rows = np.ascontiguousarray(self.probabilities).reshape(self.labels.size, -1)
        return (1 - _leads(rows).reshape(self.labels.shape)) * (self.labels != UNLABELLED)


class PixelLabeller(Protocol):
    """A model that labels any window of an image."""

    @property
    def classes(self) -> Classes: ...

    @property
    def tile_side(self) -> int: ...

    @property
    def tile_margin(self) -> int: ...

    def check(self, source: ImageSource) -> None:
        """Raise `InputError` if the image's bands or type do not fit the model."""

    def label(
        self,
        source: ImageSource,
        window: Window | None = None,
        *,
        scores: Sequence[ImageSource] = (),
        probabilities: bool = False,
    ) -> Labelling: ...


def check_score_count(needed: int, given: int) -> None:
    if given != needed:
        raise InputError(f"the model needs {needed} --scores, but got {given}")


@kernel
def _leads(rows: np.ndarray) -> np.ndarray:
    leads = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        first = second = np.float32(0)
        for k in range(rows.shape[1]):
            second = max(second, min(first, rows[i, k]))
            first = max(first, rows[i, k])
        leads[i] = first - second
    return leads
