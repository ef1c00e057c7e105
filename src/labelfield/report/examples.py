"""Pictures of one labelled image, or of three orthogonal slices of a volume, beside its prediction."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED
from labelfield.features.overview import overview
from labelfield.images.source import ArraySource
from labelfield.images.tiles import Window, cut_tiles
from labelfield.models.labelling import Model
from labelfield.outputs.measurements import spacing_of
from labelfield.outputs.objects import background_of
from labelfield.outputs.overlay import rims
from labelfield.outputs.palette import class_colours
from labelfield.outputs.request import Outputs
from labelfield.pipeline.evaluation import prepare_sample
from labelfield.pipeline.object_scores import match_objects
from labelfield.pipeline.objects import frames_of
from labelfield.pipeline.painting import paint
from labelfield.pipeline.windows import around
from labelfield.report.page import data_uri
from labelfield.report.parts import Key, keys_of

# By the number of axes: the most pixels to show whole, and else the sides of the part to show.
_MOST_PIXELS = {2: 2**24, 3: 2**22}
_DETAIL_SIDES = {2: (1024, 1024), 3: (64, 256, 256)}
_CLASS_PANEL_SIDE, _OBJECT_PANEL_SIDE = 400, 720
_MOST_OUTLINED_SIDE = 2 * _OBJECT_PANEL_SIDE
"""In a larger image, the outlines would hide the objects."""
_LONE_OUTLINE = (255, 215, 0)
"""If the objects are all of one class. It shows on dark images and on bright ones."""
_ERROR_COLOUR = np.array([0.95, 0.2, 0.15])


class Row(NamedTuple):
    """Pictures of one plane, by their captions."""

    plane: str
    """Where it lies in a volume; empty for an image."""
    aspect: float
    """Its width over its height."""
    panels: dict[str, str]


class Example(NamedTuple):
    stem: str
    detail: str
    """The part that is shown, of an image too large to show whole."""
    rows: list[Row]
    keys: list[Key]


class _Marks(NamedTuple):
    """What the truth or a prediction says of each pixel."""

    labels: np.ndarray
    numbers: np.ndarray
    unmatched: np.ndarray
    """The numbers of the objects that the other side lacks."""

    def plane(self, index: tuple[slice | int, ...]) -> _Marks:
        return _Marks(self.labels[index], self.numbers[index], self.unmatched)


def draw_example(model: Model, sample: Sample, as_objects: bool) -> Example:
    """Show the classes and their errors, or else outlined objects."""
    window, prepared = _shown_window(sample, as_objects), prepare_sample(model, sample)
    (part, inside), outputs = around(prepared, window), Outputs(areas=True)
    with TemporaryDirectory(prefix="labelfield-") as scratch:
        [frame] = frames_of(part, paint(part, outputs, Path(scratch)), outputs)
        pixels, labels, numbers = (
            values.reshape(*part.shape, -1)[inside]
            for values in (frame.image.read(), frame.labels.read(), frame.objects.runs.read())
        )
    mask, numbers = sample.read_mask(window), numbers[..., 0]
    true_numbers = sample.read_objects(window) if as_objects else np.zeros_like(mask, np.int32)
    matching = match_objects([(np.where(mask == UNLABELLED, -1, true_numbers), numbers)])
    sides = _Marks(mask, true_numbers, matching.missed), _Marks(labels[..., 0], numbers, matching.spurious)

    rows, colours, present = [], class_colours(model.classes), set()
    hidden = background_of(model.classes) if as_objects else []
    if as_objects and len(model.classes) - len(hidden) == 1:
        colours[:], hidden = _LONE_OUTLINE, list(range(len(colours)))
    for name, index in _planes(mask, window).items():
        lengths = np.multiply(mask.shape, spacing_of(sample.image).sizes)
        lengths = lengths[[isinstance(one, slice) for one in index]]
        longest = _OBJECT_PANEL_SIDE if as_objects else min(_CLASS_PANEL_SIDE, max(mask[index].shape))
        height, width = np.rint(lengths * longest / lengths.max()).clip(1).astype(int).tolist()
        picture = overview(ArraySource(pixels[index]), (height, width), prepared.labellers[0].rgb)
        truth, found = (side.plane(index) for side in sides)
        panels = (_object_panels if as_objects else _class_panels)(picture, truth, found, colours)
        rows.append(Row(name, width / height, panels))
        present.update(np.union1d(truth.labels, found.labels).tolist())
    keys = [key for label, key in enumerate(keys_of(model.classes)) if label in present - {*hidden}]
    return Example(sample.stem, "" if window == sample.image.bounds else _place(window), rows, keys)


def _shown_window(sample: Sample, as_objects: bool) -> Window:
    """All of a small image; of a large one, the tile nearest its centre that holds any label."""
    grid = sample.image.grid
    if math.prod(grid) <= _MOST_PIXELS[len(grid)] and not (as_objects and max(grid) > _MOST_OUTLINED_SIDE):
        return sample.image.bounds
    windows = [tile.core for tile in cut_tiles(grid, _DETAIL_SIDES[len(grid)])]
    windows.sort(key=lambda window: math.dist(np.add(window.start, window.stop), grid))
    candidates = filter(sample.may_be_labelled, windows)
    return next(window for window in candidates if np.any(sample.read_mask(window) != UNLABELLED))


def _place(window: Window) -> str:
    names = ("slices", "rows", "columns")[-len(window.shape) :]
    return ", ".join(map("{} {}–{}".format, names, window.start, window.stop, strict=True))


def _planes(mask: np.ndarray, window: Window) -> dict[str, tuple[slice | int, ...]]:
    """Across each axis of a volume, a central plane with much of the rarer classes, or else of any."""
    if mask.ndim == 2:
        return {"": (slice(None),) * 2}
    known, planes = mask != UNLABELLED, {}
    rare = known & (mask != np.bincount(mask[known]).argmax())
    for axis, name in enumerate(("xy at z", "xz at y", "yz at x")):
        others = tuple({0, 1, 2} - {axis})
        centrality = np.sin(np.pi * (np.arange(mask.shape[axis]) + 0.5) / mask.shape[axis])
        best = int(np.argmax(centrality * (rare if rare.any() else known).sum(axis=others)))
        index = tuple(best if other == axis else slice(None) for other in range(3))
        planes[f"{name} = {window.start[axis] + best}"] = index
    return planes


def _class_panels(picture: np.ndarray, truth: _Marks, found: _Marks, colours: np.ndarray) -> dict[str, str]:
    palette = np.zeros((UNLABELLED + 1, 4), np.uint8)
    palette[: len(colours)] = np.insert(colours, 3, 255, axis=1)
    wrong = (truth.labels != found.labels) & (truth.labels != UNLABELLED) & (found.labels != UNLABELLED)
    # Errors are averaged as they shrink, so that thin ones show.
    shrunk = cv2.resize(wrong.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_AREA)
    share, pale = shrunk[..., None], 120 + 0.52 * picture.mean(axis=2, keepdims=True)
    return {
        "Picture": data_uri(picture, "jpeg"),
        "Truth": data_uri(palette[_fitted(truth.labels, picture)], "png"),
        "Prediction": data_uri(palette[_fitted(found.labels, picture)], "png"),
        "Errors": data_uri((pale * (1 - share + share * _ERROR_COLOUR)).astype(np.uint8), "jpeg"),
    }


def _object_panels(picture: np.ndarray, truth: _Marks, found: _Marks, colours: np.ndarray) -> dict[str, str]:
    unlabelled = _fitted(truth.labels, picture) == UNLABELLED
    hatching = unlabelled & (np.indices(unlabelled.shape).sum(axis=0) % 8 == 0)
    panels = {}
    for name, marks in (("True objects", truth), ("Predicted objects", found)):
        labels, numbers = _fitted(marks.labels, picture), _fitted(marks.numbers, picture)
        drawn, unmatched = picture.copy(), np.isin(numbers, marks.unmatched)
        drawn[unmatched] = (drawn[unmatched] + 255 * _ERROR_COLOUR) / 2
        drawn[hatching] = 160
        outlines = rims(numbers)
        outlines |= (cv2.dilate(outlines.view(np.uint8), np.ones((2, 2))) > 0) & (numbers > 0)
        drawn[outlines] = colours.take(labels[outlines], axis=0, mode="clip")
        panels[name] = data_uri(drawn, "jpeg")
    return panels


def _fitted(numbers: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """Whole numbers at a picture's size."""
    return cv2.resize(numbers.astype(np.int32), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
