"""Find and measure the objects in what a model has labelled."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from labelfield.images.source import ArraySource, ImageSource
from labelfield.images.views import Converted
from labelfield.models.labelling import Labeller, Labelling
from labelfield.outputs.measurements import Table, measure_objects, spacing_of
from labelfield.outputs.objects import Objects, background_of, find_objects
from labelfield.outputs.request import Outputs
from labelfield.pipeline.painting import Painting, paint
from labelfield.pipeline.stacks import PreparedStack
from labelfield.pipeline.stitching import joined_through_slices


class MeasuredObjects(NamedTuple):
    """The objects in an image, a volume or a time series."""

    numbers: np.ndarray
    """uint32, of the labels' shape: each object's number, from 1 in each frame, and 0 elsewhere."""
    table: Table
    """A row for each object, with the columns of objects.csv. `pandas.DataFrame` takes it as it is."""


class Frame(NamedTuple):
    """One time point of a labelled stack: an image or a volume."""

    time: int
    """From 0."""
    image: ImageSource
    labels: ImageSource
    confidence: ImageSource | None
    objects: Objects


def label_objects(
    prepared: PreparedStack, min_size: int | None = None, split_touching: bool = False
) -> MeasuredObjects:
    """Label an image or a stack, and measure its objects. The options are those of `Outputs`."""
    outputs = Outputs(objects=True, min_size=min_size, split_touching=split_touching)
    numbers, tables = np.empty(prepared.shape, np.uint32), []
    with TemporaryDirectory(prefix="labelfield-") as scratch:
        painting = paint(prepared, outputs, Path(scratch))
        for frame in frames_of(prepared, painting, outputs):
            numbers.reshape(-1, *frame.image.grid)[frame.time] = frame.objects.runs.read()
            tables.append(measure_frame(prepared, frame))
    joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return MeasuredObjects(numbers, joined)


def measure_labelling(
    labeller: Labeller, labelling: Labelling, min_size: int | None = None, split_touching: bool = False
) -> MeasuredObjects:
    """The objects in what `label_image` has already given. Without probabilities, their confidence is NaN."""
    labels, image = labelling.labels, labeller.sample.image
    numbers = None if labelling.objects is None else _source(labelling.objects)
    outputs = Outputs(objects=True, min_size=min_size, split_touching=split_touching)
    objects = objects_in(labeller, image, _source(labels), numbers, outputs)
    unknown = np.broadcast_to(np.nan, labels.shape)
    confidence = _source(unknown if labelling.probabilities is None else labelling.confidence())
    return MeasuredObjects(objects.runs.read(), measure_objects(objects, labeller.classes, image, confidence))


def frames_of(prepared: PreparedStack, painting: Painting, outputs: Outputs) -> Iterator[Frame]:
    """Each time point with its objects, which are numbered through a volume however it was labelled."""
    images, rasters = prepared.stack.frames, (painting.numbers, painting.confidence)
    optional = (raster.frames if raster else [None] * len(images) for raster in rasters)
    frames = zip(images, painting.labels.frames, *optional, strict=True)
    for time, (image, labels, numbers, confidence) in enumerate(frames):
        if numbers and len(prepared.labellers) > len(images):
            numbers = Converted(numbers, joined_through_slices(numbers).take)
        objects = objects_in(prepared.labellers[0], image, labels, numbers, outputs)
        yield Frame(time, image, labels, confidence, objects)


def objects_in(
    labeller: Labeller,
    image: ImageSource,
    labels: ImageSource,
    numbers: ImageSource | None,
    outputs: Outputs,
    count_background: bool = False,
) -> Objects:
    """The objects in one image's or volume's labels, as the model and the options define them."""
    classes, given = labeller.classes, outputs.min_size
    return find_objects(
        labels,
        numbers,
        background=() if count_background else background_of(classes),
        min_sizes=labeller.min_object_sizes or () if given is None else [given] * len(classes),
        split_touching=outputs.split_touching,
        spacing=spacing_of(image).sizes,
    )


def measure_frame(prepared: PreparedStack, frame: Frame) -> Table:
    """The table of one time point's objects. That of a time series starts with `frame`, from 1."""
    assert frame.confidence is not None
    table = measure_objects(frame.objects, prepared.labellers[0].classes, frame.image, frame.confidence)
    is_series = len(prepared.stack.slices) > prepared.stack.depth
    return {"frame": np.full(len(frame.objects.sizes), frame.time + 1), **table} if is_series else table


def _source(values: np.ndarray) -> ImageSource:
    return ArraySource(values[..., None])
