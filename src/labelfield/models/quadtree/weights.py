"""Structured learning of the quadtree's weights (section 4.5).

The loss in eq. 9 is replaced by its convex upper bound, which eq. 10 evaluates:

    R(θ) = mean over images of  max_y [Δ(y) + θ · Φ(y)] − θ · Φ(truth)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelfield.learning.bundle import Solution, minimise_risk
from labelfield.learning.folds import deal_folds
from labelfield.models.quadtree.field import Evidence, QuadtreeField
from labelfield.models.quadtree.loss import evaluate_labels, label_losses, true_labels
from labelfield.runtime.progress import track
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_BATCH = 128
_OWN_SHARE = 0.3
"""How freely a class's weight departs from the one that all classes share."""


class Scored(NamedTuple):
    """Images as structured learning sees them."""

    probabilities: np.ndarray
    """(B, N, K, C), from classifiers that did not train on these images."""
    present: np.ndarray
    """(B, N, C) bool."""

    def select(self, images: np.ndarray | slice) -> Scored:
        return Scored(self.probabilities[images], self.present[images])


@dataclass(frozen=True)
class WeightSettings:
    regularisations: tuple[float, ...] = (1e-1, 1e-2, 1e-3, 3e-4, 1e-4)
    """The values of λ to try, from high to low."""
    anchored: bool = True
    """Pull θ toward equal trust in every classifier, and the classes toward each other, not toward zero."""
    lenient_truth: bool = True
    """Train toward the best-scoring labelling without loss, which need not say "multiple"."""
    multiple_weight: float = 1.0
    tolerance: float = 2e-3


@stored_as("quadtree_training")
@dataclass(frozen=True)
class Training:
    """How the weights were arrived at."""

    regularisations: tuple[float, ...]
    validation_scores: tuple[float, ...]
    regularisation: float
    upper_bounds: np.ndarray
    """With `lower_bounds`, the bundle method's progress at the chosen λ."""
    lower_bounds: np.ndarray

    @property
    def gap(self) -> float:
        return float(self.upper_bounds[-1] - self.lower_bounds[-1])


def learn_weights(
    field: QuadtreeField,
    training: Scored,
    validation: Scored | None,
    settings: WeightSettings,
    rng: np.random.Generator,
) -> tuple[QuadtreeField, Training]:
    """Choose λ on `validation`. Without one, hold out a third of `training`, then learn again from all."""
    fitting, checking = training, validation
    if checking is None:
        held_out = deal_folds(3, rng.permutation(len(training.present))) == 0
        fitting, checking = training.select(~held_out), training.select(held_out)

    evidence, tried = field.evidence(checking.probabilities), settings.regularisations
    path = list(_follow_path(field, fitting, tried, settings))
    scores = tuple(
        evaluate_labels(learned.decode(evidence), checking.present, field.hierarchy, field.tree).score
        for learned, _ in path
    )
    best = int(np.argmax(scores))
    if validation is None:
        path = list(_follow_path(field, training, tried[: best + 1], settings))
    learned, solution = path[best]
    return learned, Training(tried, scores, tried[best], solution.upper_bounds, solution.lower_bounds)


def _follow_path(
    field: QuadtreeField, images: Scored, regularisations: Sequence[float], settings: WeightSettings
) -> Iterator[tuple[QuadtreeField, Solution]]:
    """Minimise eq. 9 for each λ in turn, starting from the solution before."""
    risk = Risk(field, images, settings)
    learned, solution = field.with_weights(risk.anchor), None
    for regularisation in track(regularisations, "Learning the tree's weights", len(regularisations)):
        if settings.lenient_truth:
            # One step of the concave-convex procedure. The old planes bound another risk.
            risk.choose_truth(learned)
            solution = solution and replace(solution, planes=solution.planes[:0])
        solution = minimise_risk(
            risk, risk.dimension, regularisation, tolerance=settings.tolerance, max_iter=400, start=solution
        )
        learned = field.with_weights(risk.theta(solution.weights))
        yield learned, solution


class Risk:
    """R as the bundle method's oracle, in the coordinates w that the regulariser sees.

    θ = anchor + share · (w @ mixing), where `share` is a region's part in the loss at θ's level. Without
    it, the finest level's features, summed over many regions, would dwarf the root's.
    """

    def __init__(self, field: QuadtreeField, images: Scored, settings: WeightSettings) -> None:
        tree, hierarchy = field.tree, field.hierarchy
        self._field, self._count = field, len(images.present)
        parts = [images.select(slice(start, start + _BATCH)) for start in range(0, self._count, _BATCH)]
        self._batches = [
            (field.evidence(scores), label_losses(present, hierarchy, tree, settings.multiple_weight))
            for scores, present in parts
        ]
        self._truth = sum(
            field.joint_features(evidence, true_labels(part.present, hierarchy))
            for (evidence, _), part in zip(self._batches, parts, strict=True)
        )

        _, classifiers, labels = field.node_weights.shape
        by_level = tree.shares[tree.starts[:-1]]
        self._shares = np.repeat([*by_level, *by_level[1:]], classifiers * labels)
        self._mixing, self.anchor = np.eye(labels), np.zeros_like(self._shares)
        if settings.anchored:
            kinds = np.digitize(np.arange(labels), [1, hierarchy.class_count + 1])
            self._mixing = np.vstack([np.eye(3)[kinds].T, _OWN_SHARE * self._mixing])
            self.anchor[: field.node_weights.size] = self._shares[: field.node_weights.size] / classifiers
        self.dimension = len(self._shares) // labels * len(self._mixing)

    def theta(self, weights: np.ndarray) -> np.ndarray:
        return self.anchor + self._shares * (weights.reshape(-1, len(self._mixing)) @ self._mixing).ravel()

    def choose_truth(self, field: QuadtreeField) -> None:
        """Of the labellings that cost nothing, take as the truth the one that `field` likes best."""
        self._truth = sum(
            field.joint_features(evidence, field.decode(evidence, np.where(losses > 0, -np.inf, 0)))
            for evidence, losses in self._batches
        )

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        theta = self.theta(weights)
        field = self._field.with_weights(theta)

        def most_violated(batch: tuple[Evidence, np.ndarray]) -> tuple[float, np.ndarray]:
            evidence, losses = batch
            labels = field.decode(evidence, losses)
            loss = np.take_along_axis(losses, labels[..., None], axis=2).sum(dtype=float)
            return loss, field.joint_features(evidence, labels)

        losses, features = zip(*map_tasks(most_violated, self._batches), strict=True)
        by_theta = (sum(features) - self._truth) / self._count
        slope = (self._shares * by_theta).reshape(-1, self._mixing.shape[1]) @ self._mixing.T
        return sum(losses) / self._count + theta @ by_theta, slope.ravel()
