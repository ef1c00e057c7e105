"""The objects in a labelling: the one definition that counts, measurements, polygons and overlays follow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED, Classes, is_background
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.outputs.runs import Runs
from labelfield.outputs.splitting import split_round

_CODES = UNLABELLED + 1
"""A pixel's object and class travel as one code: number * _CODES + class."""


class Objects(NamedTuple):
    """Objects are numbered from 1, in the reading order of their first pixels."""

    runs: Runs
    """The number of the object that each pixel belongs to, or 0."""
    labels: np.ndarray
    """(N,) uint8: each object's class."""
    sizes: np.ndarray
    """(N,) int64, in pixels."""


def background_of(classes: Classes) -> list[int]:
    """The classes that lie around objects and have none: "background", or a 0 that was given no name."""
    return [k for k, name in enumerate(classes.names) if is_background(name) or name == "0"]


def find_objects(
    labels: ImageSource,
    numbers: ImageSource | None = None,
    *,
    background: Sequence[int] = (),
    min_sizes: Sequence[int] = (),
    split_touching: bool = False,
    spacing: Sequence[float] | None = None,
) -> Objects:
    """The objects in an image or a volume of class indices.

    They are those that a model gave in `numbers`, or else the pieces of each class that are joined by their
    sides. `split_touching` cuts round things apart, judging roundness with the pixel's sides, `spacing`.
    The `background` classes have no objects, and class k has none of fewer than `min_sizes[k]` pixels.
    """
    least = np.zeros(_CODES)
    least[: len(min_sizes)] = min_sizes
    least[[*background, UNLABELLED]] = np.inf
    if numbers is None:
        runs, classes = Runs.of(labels.grid, lambda window: labels.read(window)[..., 0]).pieces()
    else:
        runs, classes = _with_commonest_class(labels, numbers, np.isfinite(least))
    objects = _numbered(runs, classes, least)
    if not split_touching:
        return objects
    runs, wholes = split_round(objects.runs, spacing or [1.0] * len(labels.grid))
    return _numbered(runs, np.insert(objects.labels, 0, UNLABELLED)[wholes], least)


def pieces_of(labels: ImageSource, objects: Objects) -> tuple[Runs, np.ndarray, np.ndarray]:
    """Cover an image with connected pieces, of objects and of what lies between them.

    Returns the runs of the pieces' indices, each piece's class, and the number of its object or 0.
    """
    classes = np.insert(objects.labels, 0, UNLABELLED)

    def codes(window: Window) -> np.ndarray:
        numbers = objects.runs.read(window).astype(np.int64)
        return np.where(numbers, numbers * _CODES + classes[numbers], labels.read(window)[..., 0])

    runs, values = Runs.of(labels.grid, codes).pieces()
    return runs, values % _CODES, values // _CODES


def _with_commonest_class(
    mask: ImageSource, numbered: ImageSource, has_objects: np.ndarray
) -> tuple[Runs, np.ndarray]:
    """The runs of a model's numbers, and for each number the class that most of its pixels have."""
    coded = Runs.of(mask.grid, lambda at: (numbered.read(at) * np.int64(_CODES) + mask.read(at))[..., 0])
    numbers, labels = np.divmod(coded.values, _CODES)
    numbers[labels == UNLABELLED] = 0
    voting = (numbers > 0) & has_objects[labels]
    codes, indices = np.unique(coded.values[voting], return_inverse=True)
    votes = np.bincount(indices, coded.lengths[voting])
    ranked = codes[np.argsort(-votes, kind="stable")]
    voted, winners = np.unique(ranked // _CODES, return_index=True)
    classes = np.full(numbers.max() + 1, UNLABELLED, np.uint8)
    classes[voted] = ranked[winners] % _CODES
    return coded._replace(values=numbers), classes


def _numbered(runs: Runs, classes: np.ndarray, least: np.ndarray) -> Objects:
    """Keep the candidates, which the runs' values index, that are large enough for their class."""
    sizes = np.bincount(runs.values, runs.lengths, len(classes)).astype(np.int64)
    firsts = np.full(len(classes), runs.starts[-1])
    np.minimum.at(firsts, runs.values, runs.starts[:-1])
    kept = np.flatnonzero(sizes >= np.maximum(least[classes], 1))
    kept = kept[np.argsort(firsts[kept])]
    numbers = np.zeros(len(classes), np.int64)
    numbers[kept] = np.arange(1, len(kept) + 1)
    return Objects(runs.with_values(numbers[runs.values]), classes[kept], sizes[kept])
