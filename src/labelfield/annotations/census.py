"""How much of each class a dataset holds, found by reading all of it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.findings import Findings
from labelfield.classes import UNLABELLED
from labelfield.images.tiles import cut_tiles
from labelfield.runtime.tasks import map_tasks

_TILE_SIDE = 2048


class Census(NamedTuple):
    amounts: np.ndarray
    """(L,): the pixels or the boxes of each class."""
    images: np.ndarray
    """(L,): how many images hold each class."""


def take_census(dataset: Dataset) -> Census:
    """The labelled parts of the images are decoded too, so that damage within a file is found."""
    findings = Findings()
    counts = np.array(list(map_tasks(partial(_count, findings), dataset.samples, "Counting")))
    findings.stop_if_problems()
    counts = counts[:, : len(dataset.classes)]
    return Census(counts.sum(axis=0), np.count_nonzero(counts, axis=0))


def _count(findings: Findings, sample: Sample) -> np.ndarray:
    counts = np.bincount([box.label for box in sample.boxes], minlength=UNLABELLED + 1)
    with findings.reading(sample.image.name):
        for window, _ in cut_tiles(sample.image.grid, _TILE_SIDE):
            if sample.may_be_labelled(window):
                sample.image.read(window)
                if sample.mask is not None:
                    counts += np.bincount(sample.read_mask(window).ravel(), minlength=len(counts))
    return counts
