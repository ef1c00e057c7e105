"""What several pages are made of: coloured names, heat maps, and the choice of images to show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.classes import Classes
from labelfield.features.overview import overview
from labelfield.features.scaling import Scaling
from labelfield.images.source import ImageSource
from labelfield.outputs.palette import class_colours

MOST_MATRIX_SIDE = 24
_EXAMPLES_EACH, _THUMBNAIL_SIDE, _MOST_MISTAKES = 4, 400, 6


class Key(NamedTuple):
    """A label's name and CSS colour."""

    name: str
    colour: str


class Matrix(NamedTuple):
    """Values between pairs of labels, for all `total` labels or the most telling."""

    keys: list[Key]
    values: list[list[float]]
    total: int


class ClassScore(NamedTuple):
    key: Key
    share: float
    recall: float
    precision: float


class Confusion(NamedTuple):
    scores: list[ClassScore]
    matrix: Matrix
    """Each row as shares of that true label."""
    mistakes: list[tuple[Key, Key, float]]
    """The commonest, as truth, prediction and share of all mistakes."""


def keys_of(classes: Classes) -> list[Key]:
    return [
        Key(name, f"#{colour.tobytes().hex()}")
        for name, colour in zip(classes.names, class_colours(classes), strict=True)
    ]


def matrix_of(keys: Sequence[Key], values: np.ndarray, interest: np.ndarray) -> Matrix:
    """The rows and columns of the labels with the highest `interest`, in their own order."""
    kept = np.sort(np.argsort(-interest, kind="stable")[:MOST_MATRIX_SIDE])
    return Matrix([keys[index] for index in kept], values[np.ix_(kept, kept)].tolist(), len(keys))


def confusion_of(keys: Sequence[Key], table: np.ndarray) -> Confusion:
    """From amounts of (truth, prediction). A ratio with nothing to divide by is NaN."""
    truths, predictions, hits = table.sum(axis=1), table.sum(axis=0), np.diag(table)
    wrong = table - np.diag(hits)
    with np.errstate(invalid="ignore"):
        scores = list(
            map(ClassScore, keys, truths / table.sum(), hits / truths, hits / predictions, strict=True)
        )
        by_row = np.nan_to_num(table / truths[:, None])
    commonest = np.argsort(-wrong, axis=None, kind="stable")[: min(_MOST_MISTAKES, np.count_nonzero(wrong))]
    mistakes = [
        (keys[truth], keys[found], wrong[truth, found] / wrong.sum())
        for truth, found in zip(*np.unravel_index(commonest, wrong.shape), strict=True)
    ]
    return Confusion(scores, matrix_of(keys, by_row, wrong.sum(axis=0) + wrong.sum(axis=1)), mistakes)


def spread(count: int, most: int) -> list[int]:
    """At most `most` of `count` indices, evenly apart, and at least one."""
    chosen = max(min(count, most), 1)
    return [index * count // chosen for index in range(chosen)]


def worst_and_typical(scores: np.ndarray) -> dict[str, list[int]]:
    """The images with the lowest scores, and others nearest the median. Those scored NaN are left out."""
    ranked = np.argsort(scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    worst, rest = np.split(ranked, [min(_EXAMPLES_EACH, (len(ranked) + 1) // 2)])
    nearest = np.argsort(np.abs(scores[rest] - np.nanmedian(scores)), kind="stable")[:_EXAMPLES_EACH]
    return {"Worst images": worst.tolist(), "Typical images": rest[nearest].tolist()}


def thumbnail(source: ImageSource, scaling: Scaling) -> np.ndarray:
    """A small 8-bit colour picture of an image of any size."""
    zoom = min(_THUMBNAIL_SIDE / max(source.shape[:2]), 1)
    height, width = (max(round(side * zoom), 1) for side in source.shape[:2])
    return overview(source, (height, width), scaling.rgb)
