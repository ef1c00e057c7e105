"""The report on a model that learned from masks."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.loading import as_dataset
from labelfield.estimators.segmenter import Segmenter
from labelfield.models.labelling import Model
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.model import MixtureModel
from labelfield.pipeline.evaluation import Evaluation, evaluate_pixels
from labelfield.pipeline.external_scores import with_scores
from labelfield.report.examples import Example, draw_example
from labelfield.report.object_sizes import size_histogram
from labelfield.report.page import write_page
from labelfield.report.parts import confusion_of, keys_of, spread, worst_and_typical
from labelfield.runtime.tasks import map_tasks

_MOST_COMPARED_IMAGES, _MOST_COMPARED_PIXELS = 300, 2**27


class Gain(NamedTuple):
    """The same images, labelled without and with the structured model."""

    images: int
    local: Evaluation
    structured: Evaluation


def write(path: Path, title: str, segmenter: Segmenter, dataset: Dataset, scores: Any = None) -> Evaluation:
    """Do `segmenter.evaluate`, and write a page on it too."""
    model = segmenter.model_
    dataset = as_dataset(dataset, classes=model.classes)
    dataset = with_scores(dataset, scores, len(model.classes))
    evaluation, as_objects = evaluate_pixels(model, dataset), dataset.kind == "objects"
    merits = np.array(evaluation.image_accuracies)
    if as_objects:
        matched = [np.nan if one is None else one.scores.matched for one in evaluation.matchings]
        merits = np.where(np.isnan(merits), np.nan, matched)

    def example(index: int) -> tuple[int, Example]:
        return index, draw_example(model, dataset.samples[index], as_objects)

    write_page(
        path,
        "pixel_scores.html",
        title=title,
        dataset=dataset,
        evaluation=evaluation,
        confusion=confusion_of(keys_of(model.classes), evaluation.table),
        sizes=size_histogram(dataset.samples, evaluation.matchings),
        gain=None if as_objects else _gain(model, dataset, evaluation),
        galleries={
            heading: list(map_tasks(example, indices, "Drawing examples"))
            for heading, indices in worst_and_typical(merits).items()
        },
    )
    return evaluation


def _gain(model: Model, dataset: Dataset, evaluation: Evaluation) -> Gain | None:
    if not isinstance(model, MixtureModel) or model.crf is None:
        return None
    labelled = np.flatnonzero(~np.isnan(evaluation.image_accuracies))
    area = np.mean([math.prod(sample.image.grid) for sample in dataset.samples])
    chosen = labelled[spread(len(labelled), min(_MOST_COMPARED_IMAGES, int(_MOST_COMPARED_PIXELS / area)))]
    some = replace(dataset, samples=tuple(dataset.samples[index] for index in chosen))
    depth = model.depth and replace(model.depth, strength=0)
    return Gain(
        len(chosen),
        evaluate_pixels(replace(model, crf=None, depth=depth, decoder=SuperpixelDecoder()), some),
        evaluation if len(chosen) == len(labelled) else evaluate_pixels(model, some),
    )
