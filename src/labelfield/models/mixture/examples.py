"""The per-patch work of training: first a sample of rows, then held-out fields. Both run on any worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import sample_by_importance
from labelfield.models.mixture.crf import Field
from labelfield.models.mixture.detail import PixelCues
from labelfield.models.mixture.folds import Folds
from labelfield.models.mixture.local import CrossFit, Overview, Rows
from labelfield.models.mixture.model import classifier_inputs, make_field, pool_scores
from labelfield.models.mixture.scene import Describer, Scene
from labelfield.models.mixture.survey import Patch, Survey
from labelfield.regions.pooling import count_labels

Table = TypeVar("Table", bound=tuple[Any, ...])


class Job(NamedTuple):
    number: int
    patch: Patch
    budget: float
    """How many rows or pixels to sample."""
    rng: np.random.Generator


class PixelSample(NamedTuple):
    """Some labelled pixels of a patch."""

    labels: np.ndarray
    weights: np.ndarray
    """How many pixels each stands for."""
    nodes: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray
    """False where the classifier had to see the label, because the class has too few others."""
    cues: PixelCues | None
    outside: list[np.ndarray]


class HeldOut(NamedTuple):
    """A patch as scored by classifiers that did not train on it."""

    field: Field
    targets: np.ndarray
    centres: np.ndarray
    shape: tuple[int, ...]
    grid: tuple[int, int] | None
    pixels: PixelSample


@dataclass(frozen=True)
class PatchReader:
    describer: Describer
    scaling: Scaling
    class_weights: np.ndarray
    folds: Folds
    anywhere: int
    """How many rows to add, with no target, from anywhere in each patch."""

    def rows(self, job: Job) -> tuple[Rows, Overview]:
        scene, mask, outside, missing = self._describe(job.patch)
        counts = self._count(scene, mask)
        targets = counts * self.class_weights
        chosen, multiples = sample_by_importance(targets.sum(axis=1), job.budget, job.rng)
        if self.anywhere and targets.any():
            nodes = np.arange(len(targets)) if missing is None else scene.superpixels[~missing]
            anywhere = job.rng.choice(nodes, self.anywhere)
            chosen, multiples = np.append(chosen, anywhere), np.pad(multiples, (0, len(anywhere)))
        inputs, base = classifier_inputs(scene, [pool_scores(scene, scores) for scores in outside])
        rows = Rows(
            inputs[chosen],
            None if base is None else base[chosen],
            targets[chosen] * multiples[:, None],
            np.full(len(chosen), job.number),
            self.folds.of(job.number, scene.centres, job.patch.mirrored)[chosen],
        )
        superpixels = np.bincount(counts[counts.any(axis=1)].argmax(axis=1), minlength=counts.shape[1])
        return rows, Overview(scene.summary[None], superpixels[None], self.folds.by_patch[[job.number]])

    def held_out(self, fit: CrossFit, job: Job) -> HeldOut:
        scene, mask, outside, _ = self._describe(job.patch)
        folds = self.folds.of(job.number, scene.centres, job.patch.mirrored)
        field = make_field(scene, outside, fit.by_fold[folds[0]])
        for fold in np.unique(folds[folds != folds[0]]):
            other = make_field(scene, outside, fit.by_fold[fold])
            field.log_scores[:, :, folds == fold] = other.log_scores[:, :, folds == fold]

        importance = np.zeros(UNLABELLED + 1, np.float32)
        importance[: len(self.class_weights)] = self.class_weights
        chosen, multiples = sample_by_importance(importance.take(mask.ravel()), job.budget, job.rng)
        at = np.divmod(chosen, mask.shape[1])
        labels, nodes, detail = mask[at], scene.superpixels[at], scene.detail
        held_out = ~fit.seen[folds[nodes], labels]
        pixels = PixelSample(
            labels,
            multiples,
            nodes,
            folds[nodes],
            held_out,
            detail.at(*at) if detail else None,
            [scores[at] for scores in outside],
        )
        targets = self._count(scene, mask) * self.class_weights
        return HeldOut(field, targets, scene.centres, mask.shape, detail.grid if detail else None, pixels)

    def _describe(self, patch: Patch) -> tuple[Scene, np.ndarray, list[np.ndarray], np.ndarray | None]:
        pixels = patch.read_pixels()
        scene = self.describer.describe(pixels, self.scaling, cache=True)
        return scene, patch.read_mask(pixels), patch.read_scores(), patch.missing(pixels)

    def _count(self, scene: Scene, mask: np.ndarray) -> np.ndarray:
        return count_labels(mask, scene.superpixels, len(scene.centres), len(self.class_weights))


def share_budget(
    budget: int, survey: Survey, numbers: np.ndarray, class_weights: np.ndarray, rng: np.random.Generator
) -> list[Job]:
    """A job for each of these patches, with a budget in proportion to the weight of its labels."""
    masses = survey.counts[numbers] @ class_weights
    return [
        Job(int(number), survey.patches[number], budget * mass / masses.sum(), own_rng)
        for number, mass, own_rng in zip(numbers, masses, rng.spawn(len(numbers)), strict=True)
    ]


def concatenate(tables: Sequence[Table]) -> Table:
    """Join named tuples of arrays, field by field."""
    columns = (None if parts[0] is None else np.concatenate(parts) for parts in zip(*tables, strict=True))
    kind: Any = type(tables[0])
    return kind(*columns)
