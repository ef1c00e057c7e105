"""Fit the gate and the classifiers (He et al., section 4.2, steps 1 to 3), once for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.learning.folds import too_rare_to_hold_out
from labelfield.learning.mlp import Mlp, MlpSettings, average, fit_mlp
from labelfield.learning.unigrams import fit_unigrams
from labelfield.models.mixture.crf.model import Field
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.models.mixture.unary.model import UnaryModel, log_probabilities, predicted_frequencies
from labelfield.models.mixture.unary.samples import Overview, TrainingSamples
from labelfield.runtime.tasks import map_tasks

_LEAST_PATCHES_PER_CONTEXT = 8
_WORTHWHILE = 0.95
"""A later number of contexts is chosen only if it cuts the held-out error to this share."""
_STRANGER_WEIGHT = 0.02
"""A context's classifier sees the other contexts' images a little, for when the gate is wrong."""


@dataclass(frozen=True)
class UnarySettings:
    classifier: MlpSettings = MlpSettings(hidden=32, steps=400, rate=0.006, decay=0.01)
    contexts: tuple[int, ...] = (1, 2, 4)
    """The numbers of contexts to choose from by validation."""
    classifier_per_context: bool = False
    gate: MlpSettings = MlpSettings(hidden=25, steps=60, batch=32, decay=0.01)
    gate_score_repeats: int = 0
    """As in `UnaryModel`."""

    def fit(
        self, samples: TrainingSamples, overview: Overview, folds: int, rng: np.random.Generator
    ) -> FittedUnary:
        """Fit each number of contexts, and keep the one that labels held-out samples best."""
        seen = too_rare_to_hold_out(samples.targets, samples.folds, folds)
        can_validate = len(np.unique(overview.folds)) > 1
        most = max(len(overview.summaries) // _LEAST_PATCHES_PER_CONTEXT, 1) if can_validate else 1
        counts = [count for count in self.contexts if count <= most] or self.contexts[:1]
        fit_classifiers = partial(_fit_classifiers, samples, seen, self.classifier, rng)
        everywhere = np.ones((len(overview.summaries), 1), np.float32)
        shared = None if self.classifier_per_context else fit_classifiers(everywhere)

        candidates, repeats = [], self.gate_score_repeats
        for count in counts:
            frequencies, _, responsibilities = fit_unigrams(overview.superpixels, count, rng)
            classifiers, inputs = shared or fit_classifiers(responsibilities), overview.summaries
            if repeats and len(frequencies) > 1:
                inputs = np.hstack(
                    [inputs, _held_out_frequencies(classifiers, samples, len(inputs), repeats)]
                )
            gates: list[Mlp | None] = [None] * folds
            if len(frequencies) > 1:
                allowed = [(overview.folds != fold) | (folds == 1) for fold in range(folds)]
                gates = [
                    fit_mlp(inputs, responsibilities * rows[:, None], self.gate, rng) for rows in allowed
                ]
            by_fold = tuple(
                UnaryModel(*pair, frequencies, repeats) for pair in zip(classifiers, gates, strict=True)
            )
            candidates.append((by_fold, inputs))
        best, least = candidates[0][0], np.inf
        if len(candidates) > 1:
            for by_fold, inputs in candidates:
                if (error := _held_out_error(by_fold, samples, inputs)) < _WORTHWHILE * least:
                    best, least = by_fold, error
        return FittedUnary(best, seen)


class FittedUnary(NamedTuple):
    by_fold: tuple[UnaryModel, ...]
    """Each was trained without its fold."""
    seen: np.ndarray
    """(folds, L): true where a fold holds so much of a class that those labels were not held out."""

    def apply_held_out(
        self, graph: SuperpixelGraph, external_scores: Sequence[np.ndarray], folds: np.ndarray
    ) -> Field:
        """Score each superpixel by the classifiers that left out its fold, of the `folds` (N,)."""
        field = self.by_fold[folds[0]].apply(graph, external_scores)
        for fold in np.unique(folds[folds != folds[0]]):
            other = self.by_fold[fold].apply(graph, external_scores)
            field.log_scores[:, :, folds == fold] = other.log_scores[:, :, folds == fold]
        return field

    def merged(self) -> UnaryModel:
        """The folds' networks, averaged."""
        classifiers = zip(*(unary.classifiers for unary in self.by_fold), strict=True)
        gates = [unary.gate for unary in self.by_fold if unary.gate]
        return replace(
            self.by_fold[0],
            classifiers=tuple(map(average, classifiers)),
            gate=average(gates) if gates else None,
        )


def _held_out_frequencies(
    by_fold: Sequence[Sequence[Mlp]], samples: TrainingSamples, patches: int, repeats: int
) -> np.ndarray:
    """The predicted frequencies of each patch, from the classifiers that did not train on it."""
    log_proba = np.empty((len(by_fold[0]), *samples.targets.shape), np.float32)
    for fold, classifiers in enumerate(by_fold):
        held = np.flatnonzero(samples.folds == fold)
        log_proba[:, held] = log_probabilities(classifiers, *samples.take(held))
    return np.stack(
        [predicted_frequencies(log_proba[:, samples.patches == patch], repeats) for patch in range(patches)]
    )


def _fit_classifiers(
    samples: TrainingSamples,
    seen: np.ndarray,
    settings: MlpSettings,
    rng: np.random.Generator,
    responsibilities: np.ndarray,
) -> list[tuple[Mlp, ...]]:
    def fit(job: tuple[tuple[int, int], np.random.Generator]) -> Mlp:
        (fold, context), own_rng = job
        weights = np.maximum(responsibilities[samples.patches, context], _STRANGER_WEIGHT)[:, None]
        allowed = (samples.folds != fold)[:, None] | seen[fold]
        return fit_mlp(samples.inputs, samples.targets * weights * allowed, settings, own_rng, samples.base)

    count = responsibilities.shape[1]
    jobs = list(product(range(len(seen)), range(count)))
    fitted = list(map_tasks(fit, list(zip(jobs, rng.spawn(len(jobs)), strict=True)), "Training classifiers"))
    return [tuple(fitted[fold * count : (fold + 1) * count]) for fold in range(len(seen))]


def _held_out_error(by_fold: Sequence[UnaryModel], samples: TrainingSamples, summaries: np.ndarray) -> float:
    def errors(fold: int) -> float:
        unary, held = by_fold[fold], np.flatnonzero(samples.folds == fold)[::2]
        if not len(held):
            return 0
        log_proba = log_probabilities(unary.classifiers, *samples.take(held))
        if len(unary.classifiers) < len(unary.frequencies):
            log_proba = log_proba + unary.global_term()[:, None] / 2
        gates = np.ones((len(summaries), 1)) if unary.gate is None else softmax(unary.gate.logits(summaries))
        labels = np.einsum("nc,cnl->nl", gates[samples.patches[held]], softmax(log_proba)).argmax(axis=1)
        return float(samples.targets[held].sum() - samples.targets[held, labels].sum())

    return sum(map_tasks(errors, range(len(by_fold))))
