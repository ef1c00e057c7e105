"""From painted arrays to a model and its labels. This runs off the GUI thread, and knows no Qt or napari."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelfield import InputError, Segmenter
from labelfield.annotations.export import export_dataset
from labelfield.annotations.loading import as_dataset
from labelfield.images.opening import open_stack
from labelfield.images.source import ArraySource, ImageSource
from labelfield.images.views import resolve_alpha
from labelfield.outputs.names import distinct_stems

Position = tuple[int, ...]
"""A slice's index along the axes before height and width; empty for a plain image."""


@dataclass(frozen=True, eq=False)
class PaintedImage:
    """An image, or a stack of them, with what is painted on it."""

    name: str
    layers: tuple[Any, ...]
    """Arrays, perhaps lazy, in the shape of `strokes` with or without a last axis of colours."""
    strokes: np.ndarray
    """Uint8: 0 where unpainted, or else one more than the class."""
    file: str | None = None
    """The file that napari opened, if there is one layer."""

    def source(self, position: Position) -> ImageSource:
        """A slice as `predict` would read it, with the bands, nodata and pixel size of its file."""
        planes = [np.atleast_3d(np.asarray(layer[position])) for layer in self.layers]
        if len(planes) > 1:
            # Where one of several layers is in colour, its alpha is no band.
            return ArraySource(np.dstack([plane[..., :3] for plane in planes]), self.slice_name(position))
        shown = ArraySource(planes[0], self.slice_name(position))
        shown.has_alpha = shown.bands == 4
        return self._from_file(position, planes[0]) or resolve_alpha(shown)

    def slice_name(self, position: Position) -> str:
        return "_".join([self.name, *map(str, position)])

    def mask(self, position: Position) -> np.ndarray:
        return self.strokes[position] - np.uint8(1)  # Unpainted wraps round to UNLABELLED.

    def painted_slices(self) -> list[Position]:
        return [tuple(position) for position in np.argwhere(self.strokes.any(axis=(-2, -1))).tolist()]

    def _from_file(self, position: Position, shown: np.ndarray) -> ImageSource | None:
        """The file's slice, unless the layer or the file has changed, or napari lays it out otherwise."""
        if self.file is None:
            return None
        with suppress(InputError):
            stack, stored = open_stack(self.file), open_stack(self.file, raw=True)
            if stack.shape == self.strokes.shape[:-2]:
                index = int(np.ravel_multi_index(position, stack.shape)) if position else 0
                readings = (one.slices[index].read() for one in (stored, stack))
                if any(np.array_equal(pixels, shown, equal_nan=True) for pixels in readings):
                    return stack.slices[index]
        return None


class TrainedModel(NamedTuple):
    segmenter: Segmenter
    digest: bytes | None = None
    """The SHA-256 of its training set; None for a model from a file."""


class SlicePrediction(NamedTuple):
    """A model's labels for one slice, as napari shows them."""

    trained: TrainedModel
    position: Position
    labels: np.ndarray
    """0 where the image holds no measurement, or else one more than the class."""
    uncertainty: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    """The ticked images with their strokes, and the settings to train with."""

    images: tuple[PaintedImage, ...]
    classes: tuple[str, ...]
    features: str = "pretrained"
    validate: bool = False

    def train(self, earlier: TrainedModel | None = None) -> TrainedModel:
        """A model of the strokes as they are now; the `earlier` one if they have not changed."""
        # Unpainted images take part, so that a first stroke on one does not change the intensity scaling.
        sources, masks = _sources_and_masks(self._slices(with_unpainted=True))
        digest = hashlib.sha256(repr((self.classes, self.features, self.validate)).encode())
        for array in (*(source.read() for source in sources), *masks):
            digest.update(np.ascontiguousarray(array).data)
        if earlier is not None and earlier.digest == digest.digest():
            return earlier
        segmenter = Segmenter(features=self.features, validate=self.validate)
        return TrainedModel(segmenter.fit(sources, masks, classes=self.classes), digest.digest())

    def save(self, folder: Path) -> int:
        """Write the painted images and their masks as a data set. Return how many there are."""
        slices = self._slices(with_unpainted=False)
        dataset = as_dataset(*_sources_and_masks(slices), kind="masks", classes=self.classes)
        names = [re.sub(r"[^\w-]+", "_", image.slice_name(position)) for image, position in slices]
        stems = distinct_stems([Path(f"{name}.{index}") for index, name in enumerate(names)])
        samples = (replace(sample, stem=stem) for sample, stem in zip(dataset.samples, stems, strict=True))
        export_dataset(replace(dataset, samples=tuple(samples)), folder)
        return len(dataset)

    def _slices(self, with_unpainted: bool) -> list[tuple[PaintedImage, Position]]:
        painted = [image.painted_slices() for image in self.images]
        if not any(painted):
            raise InputError("Paint a few strokes for each of two or more classes.")
        return [
            (image, position)
            for image, positions in zip(self.images, painted, strict=True)
            for position in positions or [(0,) * (image.strokes.ndim - 2)] * with_unpainted
        ]


def _sources_and_masks(
    slices: list[tuple[PaintedImage, Position]],
) -> tuple[list[ImageSource], list[np.ndarray]]:
    return [image.source(at) for image, at in slices], [image.mask(at) for image, at in slices]


def predict_slice(trained: TrainedModel, image: PaintedImage, position: Position) -> SlicePrediction:
    labelling = trained.segmenter.label(image.source(position), cache=True)
    return SlicePrediction(trained, position, labelling.labels + np.uint8(1), labelling.uncertainty())
