"""The sample of superpixels that the classifiers learn from."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.errors import InputError
from labelfield.inference.softmax import softmax
from labelfield.learning.folds import too_rare_to_hold_out
from labelfield.learning.metrics import Agreement
from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.learning.sampling import concatenate, sample_by_importance
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.models.mixture.unary.model import SCORE_FLOOR, classifier_inputs, pool_scores
from labelfield.runtime.tasks import map_tasks

_MOST_ROWS, _UNLABELLED_ROWS = 50_000, 4000
_DRAFT_STEPS, _EM_ROUNDS, _LEAST_FREQUENCY = 100, 5, 0.002


class TrainingSamples(NamedTuple):
    """Some superpixels, one to a row."""

    inputs: np.ndarray
    base: np.ndarray | None
    """(n, L): the external scores to correct, if any."""
    targets: np.ndarray
    """(n, L): the weight of each class. A row of zeros is unlabelled."""
    patches: np.ndarray
    folds: np.ndarray
    copies: np.ndarray
    """0 in an original patch, and otherwise the number, from 1, of the augmented copy."""

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs and base scores of some rows."""
        return self.inputs[indices], None if self.base is None else self.base[indices]


class Overview(NamedTuple):
    """One row for each training patch."""

    summaries: np.ndarray
    superpixels: np.ndarray
    """(patches, L): how many superpixels of each class the patch has."""
    folds: np.ndarray


def draw_samples(data: TrainingSet, rng: np.random.Generator) -> tuple[TrainingSamples, Overview]:
    """Sample the superpixels of every patch, and of every copy."""
    count = len(data.costs)
    jobs = [*data.jobs(_MOST_ROWS, np.arange(count), rng), *data.copies]
    unlabelled = 1 + _UNLABELLED_ROWS // count if data.statistics.is_scribbled else 0
    sample = partial(_sample_patch, data.reader, unlabelled)
    parts, overviews = zip(*map_tasks(sample, jobs, "Describing images", portable=True), strict=True)
    if not any(part.targets.any() for part in parts):
        raise InputError("every labelled pixel lies where its image holds no measurement")
    for number, part in enumerate(parts[count:], 1):
        part.copies[:] = number
    return concatenate(parts), concatenate(overviews[:count])


def _sample_patch(reader: PatchReader, unlabelled: int, job: PatchJob) -> tuple[TrainingSamples, Overview]:
    """Samples of the labelled superpixels, then `unlabelled` more, with no target, from anywhere."""
    found = reader.read(job)
    graph, counts, missing = found.graph, found.counts, found.missing
    targets = counts * reader.class_weights
    chosen, multiples = sample_by_importance(targets.sum(axis=1), job.budget, job.rng)
    if unlabelled and targets.any() and job.copy is None:
        nodes = np.arange(len(targets)) if missing is None else graph.superpixels.numbers[~missing]
        chosen, multiples = (
            np.append(chosen, job.rng.choice(nodes, unlabelled)),
            np.pad(multiples, (0, unlabelled)),
        )
    inputs, base = classifier_inputs(
        graph, [pool_scores(graph.superpixels, one, SCORE_FLOOR) for one in found.external_scores]
    )
    samples = TrainingSamples(
        inputs[chosen],
        None if base is None else base[chosen],
        targets[chosen] * multiples[:, None],
        np.full(len(chosen), job.number),
        found.folds[chosen],
        np.zeros(len(chosen), np.intp),
    )
    superpixels = np.bincount(counts[counts.any(axis=1)].argmax(axis=1), minlength=counts.shape[1])
    return samples, Overview(graph.summary[None], superpixels[None], reader.folds.by_patch[[job.number]])


def _draft_logits(
    rows: TrainingSamples,
    targets: np.ndarray,
    asked: np.ndarray,
    settings: MlpSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """The scores of the `asked` rows, from a classifier that is trained briefly on `targets`."""
    mlp = fit_mlp(rows.inputs, targets, replace(settings, steps=_DRAFT_STEPS), rng, rows.base)
    inputs, base = rows.take(asked)
    return mlp.logits(inputs) + (0 if base is None else base)


def draft_miou(
    data: TrainingSet, samples: TrainingSamples, targets: np.ndarray, settings: MlpSettings, seed: int
) -> float:
    """The held-out mean IoU on the original patches, of classifiers that are trained briefly on `targets`."""
    total, count = data.reader.folds.total, samples.targets.shape[1]
    seen = too_rare_to_hold_out(samples.targets, samples.folds, total)

    def confusion(fold: int) -> np.ndarray:
        held = np.flatnonzero((samples.folds == fold) & (samples.copies == 0))
        allowed = targets * ((samples.folds != fold)[:, None] | seen[fold])
        labels = _draft_logits(samples, allowed, held, settings, np.random.default_rng(seed)).argmax(axis=1)
        return (samples.targets[held] / data.reader.class_weights).T @ np.eye(count)[labels]

    return Agreement(np.sum(list(map_tasks(confusion, range(total))), axis=0)).miou


def weighted_by_area(
    rows: TrainingSamples, settings: MlpSettings, balance: float, rng: np.random.Generator
) -> TrainingSamples:
    """Weigh each class by how much of the images it seems to cover, however much of it was drawn.

    The frequencies come from the rows with no target, by the EM of Saerens, Latinne and Decaestecker (2002).
    """
    even = rows.targets / np.maximum(rows.targets.sum(axis=0), 1e-9)
    logits = _draft_logits(rows, even, np.flatnonzero(~rows.targets.any(axis=1)), settings, rng)
    frequencies = np.ones(even.shape[1])
    for _ in range(_EM_ROUNDS):
        frequencies = softmax(logits + np.log(frequencies)).mean(axis=0) + _LEAST_FREQUENCY
    return rows._replace(targets=even * frequencies ** (1 - balance))
