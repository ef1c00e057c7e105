"""How much of each class a dataset holds, found by reading all of it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample, blocks_of
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.classes import UNLABELLED
from labelfield.runtime.tasks import map_tasks


class ClassCounts(NamedTuple):
    pixels: np.ndarray
    """(L,): the labelled pixels or voxels of each class."""
    objects: np.ndarray
    """(L,): the objects or the boxes of each class."""
    images: np.ndarray
    """(L,): how many images hold each class."""


def count_classes(dataset: Dataset) -> ClassCounts:
    """The labelled parts of the images are decoded too, so that damage within a file is found."""
    diagnostics = Diagnostics()
    count = partial(_count, diagnostics, dataset.kind == "objects")
    counts = np.array(list(map_tasks(count, dataset.samples, "Counting")))[..., : len(dataset.classes)]
    diagnostics.stop_if_problems()
    pixels, objects = counts.sum(axis=0)
    return ClassCounts(pixels, objects, np.count_nonzero(counts.any(axis=1), axis=0))


def _count(diagnostics: Diagnostics, has_objects: bool, sample: Sample) -> np.ndarray:
    pixels = np.zeros(UNLABELLED + 1, np.int64)
    class_of: dict[int, int] = {}
    with diagnostics.reading(sample.image.name):
        for window in filter(sample.may_be_labelled, blocks_of(sample.image.grid)):
            sample.image.read(window)
            if sample.mask is not None:
                mask = sample.read_mask(window).ravel()
                pixels += np.bincount(mask, minlength=len(pixels))
            if has_objects:
                numbers, places = np.unique(sample.read_objects(window), return_index=True)
                class_of.update(zip(numbers.tolist(), mask[places].tolist(), strict=True))
    labels = [*(box.label for box in sample.boxes), *(label for number, label in class_of.items() if number)]
    return np.array([pixels, np.bincount(labels, minlength=len(pixels))])
