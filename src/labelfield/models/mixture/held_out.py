"""Training patches as scored by classifiers that did not learn from them. The later stages fit on these."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.learning.sampling import cover_classes, sample_by_importance
from labelfield.models.mixture.crf.model import Field
from labelfield.models.mixture.features.graph import Superpixels
from labelfield.models.mixture.statistics import Patch
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.models.mixture.unary.fitting import FittedUnary
from labelfield.runtime.tasks import map_tasks

_MOST_SUPERPIXELS, _MOST_PIXELS = 240_000, 150_000


class PixelSample(NamedTuple):
    """Some labelled pixels of a patch, with more of the rare classes."""

    rows: np.ndarray
    columns: np.ndarray
    nodes: np.ndarray
    """The superpixel of each."""
    labels: np.ndarray
    weights: np.ndarray
    """How many pixels each stands for."""


@dataclass(frozen=True)
class HeldOut:
    """One patch. Its pixels and dense maps are not kept, as they would fill memory."""

    patch: Patch
    reader: PatchReader
    superpixels: Superpixels
    field: Field
    targets: np.ndarray
    """(N, L): the weight of each superpixel's labelled pixels of each class."""
    folds: np.ndarray
    """(N,): each superpixel's fold."""
    unseen: np.ndarray
    """(N, L): false where the classifier had to see such labels, because the class has too few others."""
    pixels: PixelSample


def score_held_out(data: TrainingSet, unary: FittedUnary, rng: np.random.Generator) -> list[HeldOut]:
    """A bounded number of patches, with each superpixel scored by the classifiers that left out its fold."""
    budget = _MOST_SUPERPIXELS if len(unary.by_fold) > 1 else 1
    jobs = data.jobs(_MOST_PIXELS, cover_classes(data.statistics.counts, data.costs, budget, rng), rng)
    return list(
        map_tasks(partial(_score, data.reader, unary), jobs, "Scoring held-out images", portable=True)
    )


def _score(reader: PatchReader, unary: FittedUnary, job: PatchJob) -> HeldOut:
    found = reader.read(job)
    graph, mask, folds = found.graph, found.mask, found.folds
    field = unary.apply_held_out(graph, found.external_scores, folds)
    chosen, weights = sample_by_importance(reader.importance(mask), job.budget, job.rng)
    at, numbers = np.divmod(chosen, mask.shape[1]), graph.superpixels.numbers
    pixels = PixelSample(*at, numbers[at], mask[at], weights)
    compact = graph.superpixels._replace(numbers=numbers.astype(np.min_scalar_type(len(folds))))
    targets = found.counts * reader.class_weights
    return HeldOut(job.patch, reader, compact, field, targets, folds, ~unary.seen[folds], pixels)
