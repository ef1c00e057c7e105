"""From painted images to a model. This runs off the GUI thread, and knows no Qt or napari."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from labelfield import InputError, Segmenter
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.export import export_dataset
from labelfield.annotations.image_checks import finish_samples, with_equal_bands
from labelfield.annotations.in_memory import as_classes
from labelfield.models.objects.surroundings import with_surroundings
from labelfield.napari.painted_images import PaintedImage, painted_planes
from labelfield.outputs.objects import background_of


@dataclass(frozen=True, eq=False)
class TrainedModel:
    segmenter: Segmenter
    training_set: TrainingSet | None = None
    """None for a model from a file."""
    is_preview: bool = False
    """Whether, to be quick, it took painted objects for strokes, and the planes of volumes for images."""

    @cached_property
    def final(self) -> Segmenter:
        """The model to keep, and to label whole volumes with. After a preview, it is trained here."""
        if self.training_set is None or not self.is_preview:
            return self.segmenter
        return self.training_set.fit(self.training_set.dataset)


@dataclass(frozen=True)
class TrainingSet:
    """The ticked images with their paint as it was at one moment, and the settings to train with."""

    images: tuple[PaintedImage, ...]
    classes: tuple[str, ...]
    features: str = "pretrained"
    validate: bool = False

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(repr((self.classes, self.features, self.validate)).encode())
        for painted in self.images:
            digest.update(painted.image.identity.bytes)
            for paint in (painted.strokes, painted.objects):
                for place in sorted(paint.blocks):
                    digest.update(repr(place).encode() + paint.blocks[place].tobytes())
        return digest.digest()

    @cached_property
    def dataset(self) -> Dataset:
        """Unpainted images take part, so that a first stroke on one does not change the intensity scaling."""
        images, classes = self.images, as_classes(self.classes)
        if has_objects := any(painted.objects.any() for painted in images):
            if not (backgrounds := background_of(classes)):
                raise InputError('To learn objects, name the class that lies between them "background".')
            usual = next(label for label in range(len(classes)) if label != backgrounds[0])
            images = tuple(painted.with_objects_as_strokes(backgrounds[0], usual) for painted in images)
        if not any(painted.strokes.any() for painted in images):
            raise InputError("Paint a few strokes for each of two or more classes.")
        if (highest := max(painted.strokes.max() for painted in images)) > len(classes):
            raise InputError(f"The strokes hold the label {highest}, but there are {len(classes)} classes.")
        samples = [one for painted in images for one in painted.samples(has_objects)]
        diagnostics = Diagnostics()
        sources = with_equal_bands([sample.image for sample in samples], diagnostics)
        diagnostics.stop_if_problems()
        samples = [replace(sample, image=source) for sample, source in zip(samples, sources, strict=True)]
        return Dataset(finish_samples(samples), classes, "objects" if has_objects else "masks")

    def train(self, earlier: TrainedModel | None = None, preview: bool = False) -> TrainedModel:
        """A model of the paint, or the `earlier` one if it will do. A `preview` may be a quicker stand-in."""
        if earlier and earlier.training_set and earlier.training_set.digest == self.digest:
            return earlier if preview or not earlier.is_preview else TrainedModel(earlier.final, self)
        dataset = self.dataset
        is_plain = dataset.kind == "masks" and len(dataset.samples[0].image.grid) == 2
        if is_plain or self.validate or not preview:
            return TrainedModel(self.fit(dataset), self)
        planes = tuple(plane for sample in dataset.samples for plane in painted_planes(sample))
        flat = replace(dataset, samples=planes, kind="masks")
        flat = with_surroundings(flat) if dataset.kind == "objects" else flat
        return TrainedModel(self.fit(flat), self, is_preview=True)

    def fit(self, dataset: Dataset) -> Segmenter:
        return Segmenter(features=self.features, validate=self.validate).fit(dataset)

    def save(self, folder: Path) -> int:
        """Write the painted images and their masks as a data set. Return how many there are."""
        painted = tuple(sample for sample in self.dataset.samples if sample.labelled != ())
        export_dataset(replace(self.dataset, samples=painted), folder)
        return len(painted)
