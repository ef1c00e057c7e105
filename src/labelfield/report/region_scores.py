"""The report on a model that learned from boxes."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.loading import as_dataset
from labelfield.classes import Classes
from labelfield.estimators.region_labeler import RegionLabeler
from labelfield.images.views import with_bands
from labelfield.models.quadtree.loss import (
    RegionEvaluation,
    classes_present,
    evaluate_labels,
    level_scores,
    right_labels,
    true_labels,
)
from labelfield.models.quadtree.model import QuadtreeModel
from labelfield.pipeline.external_scores import with_scores
from labelfield.report.page import data_uri, write_page
from labelfield.report.parts import Key, confusion_of, keys_of, spread, thumbnail, worst_and_typical
from labelfield.runtime.tasks import map_tasks

_MOST_IMAGES, _MOST_REGION_LABELS = 700, 2**25
_METHODS = ("Each region alone", "Tree, equal weights", "Tree, learned weights")


class Grid(NamedTuple):
    """One level's labels, with regions as (column, row)."""

    side: int
    regions: dict[Key, list[list[int]]]
    """Those that are not background."""
    wrong: list[list[int]]


class Example(NamedTuple):
    stem: str
    score: float
    picture: str
    shape: tuple[int, ...]
    boxes: list[tuple[Key, list[float]]]
    rows: dict[str, list[Grid]]
    keys: list[Key]


def label_keys(model: QuadtreeModel) -> list[Key]:
    """The classes in their masks' colours, then the groups, then "multiple" in white."""
    *keys, multiple = keys_of(Classes(model.field.hierarchy.names))
    return [*keys, multiple._replace(colour="#ffffff")]


def write(
    path: Path, title: str, labeler: RegionLabeler, dataset: Dataset, scores: Any = None
) -> RegionEvaluation:
    """Do `labeler.evaluate`, and write a page on it too."""
    model = labeler.model_
    tree, hierarchy, keys = model.field.tree, model.field.hierarchy, label_keys(model)
    dataset = as_dataset(dataset, kind="boxes", classes=labeler.classes_[1:])
    dataset = with_scores(dataset, scores, len(model.classes))
    evaluation = labeler.evaluate(dataset)
    most = min(_MOST_IMAGES, _MOST_REGION_LABELS // (len(tree) * len(hierarchy)))
    chosen = spread(len(dataset), most)
    samples = [dataset.samples[index] for index in chosen]
    found = map_tasks(partial(_label_by_each_method, model), samples, "Comparing methods")
    by_image, present = map(np.stack, zip(*found, strict=True))
    labels = by_image.swapaxes(0, 1)

    truth, right, learned = true_labels(present, hierarchy), right_labels(present, hierarchy), labels[-1]
    is_right = np.take_along_axis(right[None], labels[..., None], axis=-1)[..., 0]
    table = np.zeros((len(hierarchy),) * 2)
    np.add.at(table, (truth, np.where(is_right[-1], truth, learned)), tree.shares)
    image_scores = level_scores(learned, right, tree).mean(axis=1)

    def example(index: int) -> Example:
        sample = samples[index]
        source = with_bands(sample.image, model.bands)
        rows = {
            "Truth": (truth[index], np.ones(len(tree), bool)),
            _METHODS[0]: (labels[0, index], is_right[0, index]),
            "Prediction": (learned[index], is_right[-1, index]),
        }
        return Example(
            sample.stem,
            image_scores[index],
            data_uri(thumbnail(source, model.scaling.for_image(source)), "jpeg"),
            sample.image.shape,
            [(keys[1 + box.label], list(box[1:])) for box in sample.boxes],
            {
                name: [_grid(keys, *level) for level in zip(*map(tree.grids, row), strict=True)]
                for name, row in rows.items()
            },
            [keys[label] for label in np.unique([found for found, _ in rows.values()]) if label],
        )

    write_page(
        path,
        "region_scores.html",
        title=title,
        dataset=dataset,
        evaluation=evaluation,
        count=len(samples),
        sides=tree.sides,
        methods={
            name: evaluate_labels(found, present, hierarchy, tree)
            for name, found in zip(_METHODS, labels, strict=True)
        },
        confusion=confusion_of(keys, table),
        galleries={
            heading: list(map_tasks(example, indices))
            for heading, indices in worst_and_typical(image_scores).items()
        },
    )
    return evaluation


def _label_by_each_method(model: QuadtreeModel, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """An image's labels (method, N), and the classes that are present (N, C)."""
    tree, hierarchy = model.field.tree, model.field.hierarchy
    probabilities = model.probabilities(replace(sample, image=with_bands(sample.image, model.bands)))
    equal = model.field.unlearned()
    evidence = equal.evidence(probabilities[None])
    alone = evidence.nodes[0].sum(axis=1).argmax(axis=1)
    present = classes_present(tree.rectangles(sample.image.shape), sample.boxes, hierarchy.class_count)
    return np.stack([alone, equal.decode(evidence)[0], model.decode(probabilities)]), present


def _grid(keys: list[Key], labels: np.ndarray, is_right: np.ndarray) -> Grid:
    regions = {keys[label]: np.argwhere(label == labels.T).tolist() for label in np.unique(labels) if label}
    return Grid(len(labels), regions, np.argwhere(~is_right.T).tolist())
