"""How much of each class a dataset holds, found by reading all of it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.classes import UNLABELLED
from labelfield.images.tiles import cut_tiles
from labelfield.runtime.tasks import map_tasks

_TILE_SIDE = 2048


class ClassCounts(NamedTuple):
    amounts: np.ndarray
    """(L,): the pixels or the boxes of each class."""
    images: np.ndarray
    """(L,): how many images hold each class."""


def count_classes(dataset: Dataset) -> ClassCounts:
    """The labelled parts of the images are decoded too, so that damage within a file is found."""
    diagnostics = Diagnostics()
    counts = np.array(list(map_tasks(partial(_count, diagnostics), dataset.samples, "Counting")))
    diagnostics.stop_if_problems()
    counts = counts[:, : len(dataset.classes)]
    return ClassCounts(counts.sum(axis=0), np.count_nonzero(counts, axis=0))


def _count(diagnostics: Diagnostics, sample: Sample) -> np.ndarray:
    counts = np.bincount([box.label for box in sample.boxes], minlength=UNLABELLED + 1)
    with diagnostics.reading(sample.image.name):
        for window, _ in cut_tiles(sample.image.grid, _TILE_SIDE):
            if sample.may_be_labelled(window):
                sample.image.read(window)
                if sample.mask is not None:
                    counts += np.bincount(sample.read_mask(window).ravel(), minlength=len(counts))
    return counts
