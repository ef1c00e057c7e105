"""Augmented copies of the training patches, with only those changes that do the held-out labels no harm.

A mirror turns a left lung into a right one, and where brightness is the signal, so does another exposure.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from labelfield.features.augmentation import Change, Variation
from labelfield.learning.mlp import MlpSettings
from labelfield.learning.sampling import take
from labelfield.models.mixture.training_set import Copy, TrainingSet
from labelfield.models.mixture.unary.samples import TrainingSamples, draft_miou

_MOST_COPIES, _ALL_SUPERPIXELS, _ROWS = 160, 160_000, 25_000
_MOST_PER_ORIGINAL, _MOST_FIELDS, _NEARLY_ALL = 4, 12, 0.9
_HARM = 0.05
"""A change is dropped if it costs this much of the held-out mean IoU. Half as much may be chance."""


def with_copies(
    data: TrainingSet, changes: tuple[Change, ...], superpixels: int, rng: np.random.Generator
) -> TrainingSet:
    """Many copies of about so many `superpixels` each, so that a few images show many variations.

    Where colour tells the classes apart, each also gets a field of its own. Otherwise one that was seen only
    in small patches would be known by its contrast, and lost in a wide one.
    """
    if not changes:
        return data
    side = round((superpixels * data.statistics.areas.sum() / data.costs.sum()) ** 0.5)
    budget = min(_ALL_SUPERPIXELS, _MOST_PER_ORIGINAL * data.costs.sum())
    count = min(math.ceil(budget / min(data.costs.mean(), superpixels)), _MOST_COPIES)
    counts = data.statistics.counts
    masses = np.cumsum(counts @ data.reader.class_weights)
    numbers = np.searchsorted(masses, (np.arange(count) + rng.random()) * masses[-1] / count)
    fields = np.flatnonzero(counts.any(axis=0) & ("exposure" in changes and _colour_tells_classes(data)))
    wanted: list[tuple[Variation, Any]] = [(Variation.draw(changes, rng), None) for _ in numbers] + [
        (Variation(), one) for one in fields
    ]
    jobs = data.jobs(0, np.append(numbers, counts[:, fields].argmax(axis=0)), rng)
    copies = (
        job._replace(budget=_ROWS / len(jobs), copy=Copy(side, variation, int(rng.integers(2**32)), only))
        for job, (variation, only) in zip(jobs, wanted, strict=True)
    )
    return replace(data, changes=changes, copies=tuple(copies))


def drop_harmful_changes(
    data: TrainingSet,
    samples: TrainingSamples,
    settings: MlpSettings,
    least_harm: float,
    rng: np.random.Generator,
) -> tuple[TrainingSet, TrainingSamples]:
    """The set and its samples without the copies that show such changes."""
    if not data.changes:
        return data, samples
    # Every draft starts alike, so that only the copies tell them apart.
    seed = int(rng.integers(2**32))

    def score(changes: tuple[Change, ...]) -> float:
        targets = samples.targets * _showing_only(data, changes)[samples.copies, None]
        return draft_miou(data, samples, targets, settings, seed)

    changes, best = data.changes, score(data.changes)
    while changes:
        fewer = [tuple(one for one in changes if one != dropped) for dropped in changes]
        scores = list(map(score, fewer))
        if not max(scores) > best + max(_HARM, least_harm * (1 - best)):
            break
        changes, best = fewer[np.argmax(scores)], max(scores)
    kept = _showing_only(data, changes)
    copies = tuple(job for job, is_kept in zip(data.copies, kept[1:], strict=True) if is_kept)
    return replace(data, changes=changes, copies=copies), take(samples, kept[samples.copies])


def _showing_only(data: TrainingSet, changes: tuple[Change, ...]) -> np.ndarray:
    """For the originals, and then for each copy: whether it shows no other changes than these."""
    return np.array([True, *(job.copy and job.copy.variation.changes <= set(changes) for job in data.copies)])


def _colour_tells_classes(data: TrainingSet) -> bool:
    """Whether nearly every pixel of each of a few classes is nearest to that class's mean colour."""
    if data.statistics.counts.shape[1] > _MOST_FIELDS:
        return False
    classes = data.statistics.labelled_pixels().classes
    means = np.array([pixels.mean(axis=0) for pixels in classes])
    nearest = (np.square(pixels[:, None] - means).sum(axis=2).argmin(axis=1) for pixels in classes)
    return all(np.mean(found == label) > _NEARLY_ALL for label, found in enumerate(nearest))
