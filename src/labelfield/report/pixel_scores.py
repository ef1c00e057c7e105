"""The report on a model that learned from masks."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.loading import as_dataset
from labelfield.classes import UNLABELLED
from labelfield.estimators.segmenter import Segmenter
from labelfield.images.opening import with_bands
from labelfield.images.source import ArraySource
from labelfield.images.tiles import Tile, Window, cut_tiles
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.model import MixtureModel
from labelfield.outputs.palette import class_colours
from labelfield.pipeline.evaluation import Evaluation, evaluate_pixels
from labelfield.pipeline.external_scores import with_scores
from labelfield.pipeline.tiled import label_image
from labelfield.report.page import data_uri, write_page
from labelfield.report.parts import Key, confusion_of, keys_of, spread, thumbnail, worst_and_typical
from labelfield.runtime.tasks import map_tasks

_MOST_COMPARED_IMAGES, _MOST_COMPARED_PIXELS, _MOST_SHOWN_PIXELS = 300, 2**27, 2**24
_ERROR_COLOUR = np.array([0.95, 0.2, 0.15])


class Gain(NamedTuple):
    """The same images, labelled without and with the structured model."""

    images: int
    local: Evaluation
    structured: Evaluation


class Example(NamedTuple):
    stem: str
    accuracy: float
    detail: Window | None
    """The part that is shown, of an image too large to show whole."""
    panels: dict[str, str]
    keys: list[Key]


def write(path: Path, title: str, segmenter: Segmenter, dataset: Dataset, scores: Any = None) -> Evaluation:
    """Do `segmenter.evaluate`, and write a page on it too."""
    model = segmenter.model_
    dataset = as_dataset(dataset, classes=model.classes)
    dataset = with_scores(dataset, scores, len(model.classes)).planes()
    evaluation = evaluate_pixels(model, dataset)
    accuracies = np.array(evaluation.image_accuracies)

    def example(index: int) -> Example:
        return _example(model, dataset.samples[index], accuracies[index])

    write_page(
        path,
        "pixel_scores.html",
        title=title,
        dataset=dataset,
        evaluation=evaluation,
        confusion=confusion_of(keys_of(model.classes), evaluation.table),
        gain=model.crf and _gain(model, dataset, evaluation),
        galleries={
            heading: list(map_tasks(example, indices, "Drawing examples"))
            for heading, indices in worst_and_typical(accuracies).items()
        },
    )
    return evaluation


def _gain(model: MixtureModel, dataset: Dataset, evaluation: Evaluation) -> Gain:
    labelled = np.flatnonzero(~np.isnan(evaluation.image_accuracies))
    area = np.mean([np.prod(sample.image.shape[:2]) for sample in dataset.samples])
    chosen = labelled[spread(len(labelled), min(_MOST_COMPARED_IMAGES, int(_MOST_COMPARED_PIXELS / area)))]
    some = replace(dataset, samples=tuple(dataset.samples[index] for index in chosen))
    return Gain(
        len(chosen),
        evaluate_pixels(replace(model, crf=None, decoder=SuperpixelDecoder()), some),
        evaluation if len(chosen) == len(labelled) else evaluate_pixels(model, some),
    )


def _example(model: MixtureModel, sample: Sample, accuracy: float) -> Example:
    source, detail = with_bands(sample.image, model.bands), None
    labeller = model.prepare(replace(sample, image=source))
    if np.prod(source.shape[:2]) <= _MOST_SHOWN_PIXELS:
        labels = label_image(labeller).labels
    else:
        tile = _labelled_tile(model, sample)
        labels = labeller.label(tile.window).labels[tile.core_in_window]
        source, detail = ArraySource(source.read(tile.core)), tile.core
    truth, picture = sample.read_mask(detail), thumbnail(source, labeller.scaling)
    wrong = (truth != labels) & (truth != UNLABELLED) & (labels != UNLABELLED)

    palette = np.zeros((256, 4), np.uint8)
    palette[: len(model.classes)] = np.insert(class_colours(model.classes), 3, 255, axis=1)
    masks: list[np.ndarray] = [
        cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for mask in (truth, labels)
    ]
    panels = {
        "Picture": data_uri(picture, "jpeg"),
        "Truth": data_uri(palette.take(masks[0], axis=0), "png"),
        "Prediction": data_uri(palette.take(masks[1], axis=0), "png"),
        "Errors": data_uri(_marked(picture, wrong), "jpeg"),
    }
    present = [key for label, key in enumerate(keys_of(model.classes)) if np.any(np.equal(masks, label))]
    return Example(sample.stem, accuracy, detail, panels, present)


def _labelled_tile(model: MixtureModel, sample: Sample) -> Tile:
    """The tile nearest the image's centre that holds any label."""
    shape = sample.image.grid
    tiles = cut_tiles(shape, model.tile_side, model.tile_margin)
    tiles.sort(key=lambda tile: np.hypot(*np.add(tile.core[:2], tile.core[2:]) - shape))
    candidates = (tile for tile in tiles if sample.may_be_labelled(tile.core))
    return next(tile for tile in candidates if np.any(sample.read_mask(tile.core) != UNLABELLED))


def _marked(picture: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """A pale grey picture, red where `wrong`. Errors are averaged as they shrink, so that thin ones show."""
    share = cv2.resize(wrong.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_AREA)[
        ..., None
    ]
    pale = 120 + 0.52 * picture.mean(axis=2, keepdims=True)
    return (pale * (1 - share + share * _ERROR_COLOUR)).astype(np.uint8)
