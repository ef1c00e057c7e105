"""Score a pixel model on labelled images."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.opening import open_stack
from labelfield.images.tiles import Window, cut_tiles
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.labelling import Model
from labelfield.outputs.request import Outputs
from labelfield.pipeline.object_scores import Matching, ObjectScores, match_objects
from labelfield.pipeline.objects import frames_of
from labelfield.pipeline.painting import paint
from labelfield.pipeline.stacks import PreparedStack, prepare_stack
from labelfield.pipeline.tiled import Tiling
from labelfield.runtime.tasks import map_tasks

_TILE_SIDES = {2: 2048, 3: 160}


@dataclass(frozen=True)
class Evaluation(Agreement):
    """Agreement pooled over all labelled pixels."""

    names: tuple[str, ...]
    image_accuracies: tuple[float, ...]
    """One for each sample; NaN where it has no labelled pixel."""
    matchings: tuple[Matching | None, ...] = ()
    """One for each sample; None where its labels do not tell one object from another."""

    @property
    def objects(self) -> ObjectScores | None:
        """Pooled over the samples that have objects; None if none has."""
        scores = [matching.scores for matching in self.matchings if matching]
        return ObjectScores.pooled(scores) if scores else None

    def as_dict(self) -> dict[str, Any]:
        """In JSON types. A class that the truth does not hold has no IoU."""
        iou = {
            name: None if np.isnan(value) else float(value)
            for name, value in zip(self.names, self.iou, strict=True)
        }
        scores = {"accuracy": self.accuracy, "miou": self.miou, "iou": iou, "confusion": self.table.tolist()}
        return scores if self.objects is None else scores | {"objects": self.objects.as_dict()}


def evaluate_pixels(model: Model, dataset: Dataset) -> Evaluation:
    total, accuracies, matchings = np.zeros((len(model.classes),) * 2, np.int64), [], []
    for table, matching in map_tasks(partial(_score, model), dataset.samples, "Evaluating"):
        total += table
        accuracies.append(Agreement(table).accuracy if table.any() else np.nan)
        matchings.append(matching)
    if not total.any():
        raise InputError("the masks hold no labelled pixel to score")
    return Evaluation(total, model.classes.names, tuple(accuracies), tuple(matchings))


def prepare_sample(model: Model, sample: Sample) -> PreparedStack:
    """Bind a model to a data set's image or volume, with its external scores."""
    external = [open_stack(scores) for scores in sample.external_scores]
    return prepare_stack(model, sample.stem, open_stack(sample.image), external)


def _score(model: Model, sample: Sample) -> tuple[np.ndarray, Matching | None]:
    prepared = prepare_sample(model, sample)
    if sample.objects is None:
        return _confusion(prepared, sample, len(model.classes)), None
    outputs, grid = Outputs(areas=True), sample.image.grid
    windows = [tile.core for tile in cut_tiles(grid, _TILE_SIDES[len(grid)])]
    with TemporaryDirectory(prefix="labelfield-") as scratch:
        [(_, _, labels, _, objects)] = frames_of(prepared, paint(prepared, outputs, Path(scratch)), outputs)
        tables = [
            confusion(sample.read_mask(at), labels.read(at)[..., 0], len(model.classes)) for at in windows
        ]
    truths = (np.where(sample.read_mask(at) == UNLABELLED, -1, sample.read_objects(at)) for at in windows)
    return np.sum(tables, axis=0), match_objects(zip(truths, map(objects.runs.read, windows), strict=True))


def _confusion(prepared: PreparedStack, sample: Sample, class_count: int) -> np.ndarray:
    """Of a volume that is labelled slice by slice, only the slices that have true labels are looked at."""
    table, labellers = np.zeros((class_count, class_count), np.int64), prepared.labellers
    if labellers[0].sample.image.grid == sample.image.grid:
        for _, window, part in Tiling(labellers):
            table += confusion(sample.read_mask(window), part.labels, class_count)
        return table
    for z, labeller in enumerate(labellers):
        if sample.may_be_labelled(Window(z, 0, 0, z + 1, *sample.image.grid[1:])):
            for _, window, part in Tiling([labeller]):
                [truth] = sample.read_mask(Window(z, *window.start, z + 1, *window.stop))
                table += confusion(truth, part.labels, class_count)
    return table
