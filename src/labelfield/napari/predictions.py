"""A model's labels as napari shows them: for what is in view, or for all of an image. No Qt or napari."""

from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import numpy as np

from labelfield import Outputs, Segmenter
from labelfield.images.opening import open_stack
from labelfield.images.tiles import Window, cut_tiles
from labelfield.napari.layer_images import LayerImage, Position
from labelfield.napari.training_set import TrainedModel
from labelfield.outputs.measurements import Table
from labelfield.pipeline.objects import MeasuredObjects, frames_of, measure_frame, measure_labelling
from labelfield.pipeline.painting import paint
from labelfield.pipeline.stacks import label_stack, prepare_stack
from labelfield.pipeline.windows import around

_COPIED_SIDES = (16, 1024, 1024)


class View(NamedTuple):
    """What is to be labelled."""

    image: LayerImage
    position: Position
    window: Window
    """In that frame. In a volume it is one voxel thick."""
    outputs: Outputs
    """Whether objects are wanted, and how."""

    @property
    def is_cropped(self) -> bool:
        """Whether the window is only a part of a plane."""
        return any(1 < side < length for side, length in zip(self.window.shape, self.image.grid, strict=True))


class Prediction(NamedTuple):
    """Arrays in the shape of a view's window."""

    trained: TrainedModel
    view: View
    labels: np.ndarray
    """0 where the image holds no measurement, or else one more than the class."""
    uncertainty: np.ndarray
    objects: MeasuredObjects | None
    """None unless they are wanted and the view is a whole image: a cut through objects would mislead."""


def predict_view(trained: TrainedModel, view: View) -> Prediction:
    source, window = view.image.frame(view.position), view.window
    model = trained.segmenter.model_
    if len(source.grid) == 3 and (trained.is_preview or model.labels_volumes):
        # To be quick, the plane is labelled without its neighbours.
        axis = window.shape.index(1)
        source, window = source.plane(window.start[axis], axis), window.face(axis)
        source.spacing = source.spacing if axis == 0 else None
    prepared = prepare_stack(model, source.name, open_stack(source), cache=True)
    part, inside = around(prepared, window)
    labelling, objects = label_stack(part, probabilities=True).at(inside), None
    if view.outputs.objects and view.window.shape == view.image.grid:
        objects = measure_labelling(part.labellers[0], labelling, split_touching=view.outputs.split_touching)
    labels, doubt = (
        values.reshape(view.window.shape) for values in (labelling.labels, labelling.uncertainty())
    )
    return Prediction(trained, view, labels + np.uint8(1), doubt, objects)


def predict_all(
    segmenter: Segmenter, image: LayerImage, outputs: Outputs
) -> tuple[np.ndarray, MeasuredObjects | None]:
    """Labels as in `Prediction`, and any objects, for every frame. They are kept on disk."""
    prepared = prepare_stack(segmenter.model_, image.name, image.stack())
    labels, tables = _on_disk(image.shape, np.uint8), list[Table]()
    with TemporaryDirectory(prefix="labelfield-") as scratch:
        painting = paint(prepared, outputs, Path(scratch))
        for at, found in zip(np.ndindex(image.shape[:-2]), painting.labels.slices, strict=True):
            labels[at] = found.read()[..., 0] + np.uint8(1)
        if not outputs.objects:
            return labels, None
        numbers = _on_disk(image.shape, np.uint32)
        for position, frame in zip(
            np.ndindex(image.frame_shape), frames_of(prepared, painting, outputs), strict=True
        ):
            for window, _ in cut_tiles(image.grid, _COPIED_SIDES[-len(image.grid) :]):
                numbers[(*position, *window.slices)] = frame.objects.runs.read(window)
            tables.append(measure_frame(prepared, frame))
    table = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return labels, MeasuredObjects(numbers, table)


def _on_disk(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    with TemporaryFile(prefix="labelfield-") as file:
        return np.memmap(file, dtype, "w+", shape=shape)
