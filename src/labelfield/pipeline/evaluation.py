"""Score a pixel model on labelled images."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.errors import InputError
from labelfield.images.opening import with_bands
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.labelling import Model
from labelfield.pipeline.tiled import label_parts
from labelfield.runtime.tasks import map_tasks


@dataclass(frozen=True)
class Evaluation(Agreement):
    """Agreement pooled over all labelled pixels."""

    names: tuple[str, ...]
    image_accuracies: tuple[float, ...]
    """One for each sample; NaN where it has no labelled pixel."""

    def as_dict(self) -> dict[str, Any]:
        """In JSON types. A class that the truth does not hold has no IoU."""
        iou = {
            name: None if np.isnan(value) else float(value)
            for name, value in zip(self.names, self.iou, strict=True)
        }
        return {"accuracy": self.accuracy, "miou": self.miou, "iou": iou, "confusion": self.table.tolist()}


def evaluate_pixels(model: Model, dataset: Dataset) -> Evaluation:
    total, accuracies = np.zeros((len(model.classes),) * 2, np.int64), []
    for table in map_tasks(partial(_confusion, model), dataset.samples, "Evaluating"):
        total += table
        accuracies.append(Agreement(table).accuracy if table.any() else np.nan)
    if not total.any():
        raise InputError("the masks hold no labelled pixel to score")
    return Evaluation(total, model.classes.names, tuple(accuracies))


def _confusion(model: Model, sample: Sample) -> np.ndarray:
    labeller = model.prepare(replace(sample, image=with_bands(sample.image, model.bands)))
    table = np.zeros((len(model.classes),) * 2, np.int64)
    for _, window, part in label_parts([labeller]):
        table += confusion(sample.read_mask(window), part.labels, len(model.classes))
    return table
