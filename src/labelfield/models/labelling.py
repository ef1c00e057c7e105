"""The one interface between models and the pipeline: a model prepares a labeller, which labels windows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED, Classes, Reliability
from labelfield.errors import InputError, option
from labelfield.images.tiles import Window
from labelfield.inference.softmax import softmax
from labelfield.runtime.compiled import kernel

_LEAD = np.float32(1e-3)
"""How far a class that its object has is put ahead of the one that the pixel alone would have."""


@dataclass(frozen=True)
class Labelling:
    """What a model says of each pixel of a window, and how sure it is."""

    labels: np.ndarray
    """(H, W) uint8 class indices, with `UNLABELLED` where the image holds no measurement."""
    probabilities: np.ndarray | None = None
    """(H, W, L) float32."""
    objects: np.ndarray | None = None
    """(H, W) int32: a number for each object, local to this window, and 0 elsewhere."""
    novelty: float | None = None
    """How unlike the training images the window is. Over 1 is unfamiliar."""

    @classmethod
    def blank(cls, shape: tuple[int, ...], class_count: int, probabilities: bool) -> Labelling:
        """The labelling of an area with no measurements, where every class is as likely as the next."""
        labels = np.full(shape, UNLABELLED, np.uint8)
        if not probabilities:
            return cls(labels)
        return cls(labels, np.full((*shape, class_count), 1 / class_count, np.float32))

    @classmethod
    def of_scores(cls, scores: np.ndarray, probabilities: bool = False) -> Labelling:
        """From float32 log probabilities (H, W, L), which need not be normalised."""
        labels = _likeliest(np.ascontiguousarray(scores).reshape(-1, scores.shape[2])).reshape(
            scores.shape[:2]
        )
        return cls(labels, softmax(scores) if probabilities else None)

    def without(self, missing: np.ndarray | None) -> Labelling:
        """Blank, in place, the pixels (H, W) that hold no measurement."""
        if missing is not None:
            self.labels[missing] = UNLABELLED
            if self.probabilities is not None:
                self.probabilities[missing] = 1 / self.probabilities.shape[-1]
            if self.objects is not None:
                self.objects[missing] = 0
        return self

    def at(self, index: int | tuple[slice, ...] | None) -> Labelling:
        """A view of some of the pixels, with `index` as NumPy takes it."""
        probabilities, objects = (
            None if one is None else one[index] for one in (self.probabilities, self.objects)
        )
        return Labelling(self.labels[index], probabilities, objects, self.novelty)

    def confidence(self) -> np.ndarray:
        """(H, W) float32: the probability of each pixel's own class."""
        if self.probabilities is None:
            raise ValueError("confidence needs a labelling that was made with probabilities")
        own = np.minimum(self.labels, self.probabilities.shape[-1] - 1)
        return np.take_along_axis(self.probabilities, own[..., None], axis=-1)[..., 0]

    def uncertainty(self) -> np.ndarray:
        """(H, W) float32: one minus the lead of the likeliest class over the next; 0 where unlabelled."""
        if self.probabilities is None:
            raise ValueError("uncertainty needs a labelling that was made with probabilities")
        rows = np.ascontiguousarray(self.probabilities).reshape(self.labels.size, -1)
        return (1 - _leads(rows).reshape(self.labels.shape)) * (self.labels != UNLABELLED)


class Regions(NamedTuple):
    """What a quadtree says of a whole image."""

    levels: list[list[list[str]]]
    """For each level, the rows of its regions' labels."""
    tags: list[str]
    """The classes in the image, likeliest first."""


@dataclass(frozen=True, kw_only=True)
class Labeller(ABC):
    """A model bound to one image, with the work on the whole image done. It can be pickled."""

    sample: Sample
    classes: Classes
    tile_side: int | tuple[int, ...]
    """A larger image is labelled in tiles with cores of this side, which may differ from axis to axis."""
    tile_margin: int | tuple[int, ...]
    regions: Regions | None = None
    min_object_sizes: tuple[int, ...] | None = None
    """For each class, the fewest pixels of this image that make an object. None sets no limit."""
    finds_objects: bool = False
    """Whether `label` gives `Labelling.objects`."""

    @abstractmethod
    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        """Label a window of the image (default: all of it) in one piece."""

    @abstractmethod
    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8: some of the image's pixels as the model sees them."""

    def on(self, sample: Sample) -> Self:
        """This labeller for another slice of the same stack, which shares its intensity scale."""
        return replace(self, sample=sample)


class Model(Protocol):
    """Anything that the pipeline can run over images."""

    @property
    def classes(self) -> Classes: ...

    @property
    def bands(self) -> int: ...

    @property
    def score_count(self) -> int:
        """How many external models' scores each sample must hold."""

    @property
    def labels_regions(self) -> bool:
        """Whether its labellers have `regions`."""

    @property
    def labels_volumes(self) -> bool:
        """Whether it takes a volume whole, rather than slice by slice."""

    @property
    def reliability(self) -> Reliability | None: ...

    def prepare(self, sample: Sample, cache: bool = False) -> Labeller:
        """Bind the model to an image, or raise `InputError` if the image or its scores do not fit.

        With `cache`, costly features are kept on disk for the next call.
        """


def check_score_count(needed: int, given: int) -> None:
    if given != needed:
        raise InputError(
            f"the model needs the output of {needed} external model(s) as {option('scores')}, but got {given}"
        )


def agreeing(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Make each pixel's label its likeliest class, in place. Where it was not, the pixel is left in doubt."""
    likeliest = probabilities.argmax(axis=-1)
    at = np.nonzero((likeliest != labels) & (labels != UNLABELLED))
    rows, own = probabilities[at], (np.arange(len(at[0])), labels[at])
    rows[own] = rows.max(axis=1) + _LEAD
    probabilities[at] = rows / rows.sum(axis=1, keepdims=True)
    return probabilities


@kernel
def _likeliest(rows: np.ndarray) -> np.ndarray:
    """NumPy's `argmax` is several times slower on such short rows."""
    labels = np.empty(len(rows), np.uint8)
    for i in range(len(rows)):
        best, peak = 0, rows[i, 0]
        for k in range(1, rows.shape[1]):
            best, peak = (k if rows[i, k] > peak else best), max(peak, rows[i, k])
        labels[i] = best
    return labels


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
