"""The gate and the local classifiers (He et al., section 4.2, steps 1 to 3), each fitted once per fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from labelfield.inference.softmax import log_softmax, softmax
from labelfield.learning.mlp import Mlp, average, fit_mlp
from labelfield.learning.unigrams import fit_unigrams
from labelfield.models.mixture.folds import too_rare_to_hold_out
from labelfield.models.mixture.recipe import Recipe
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_LEAST_PATCHES_PER_CONTEXT = 8
_WORTHWHILE = 0.95
"""A later number of contexts is chosen only if it cuts the held-out error to this share."""
_STRANGER_WEIGHT = 0.02
"""A context's classifier sees the other contexts' images a little, for when the gate is wrong."""
_SHARE_REPEATS = 3
"""The gate standardises its inputs, so repeating the predicted shares is how they get more weight."""


@stored_as("local")
@dataclass(frozen=True)
class Local:
    classifiers: tuple[Mlp, ...]
    """One for each context, or one that they share."""
    gate: Mlp | None
    shares: np.ndarray
    """(C, L): each context's label distribution."""
    gate_reads_scores: bool = False

    def contexts(self, summary: np.ndarray, log_proba: np.ndarray) -> np.ndarray:
        """(C,): the gate's probabilities for an image, given also what `log_proba` made of it."""
        if self.gate is None:
            return np.ones(1, np.float32)
        if self.gate_reads_scores:
            summary = np.concatenate([summary, _predicted_shares(log_proba)])
        return softmax(self.gate.logits(summary[None]))[0]

    def log_proba(self, inputs: np.ndarray, base: np.ndarray | None) -> np.ndarray:
        """(classifiers, N, L)."""
        return _log_proba(self.classifiers, inputs, base)


class Rows(NamedTuple):
    """A sample of labelled superpixels."""

    inputs: np.ndarray
    base: np.ndarray | None
    targets: np.ndarray
    patches: np.ndarray
    folds: np.ndarray

    def take(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs and base scores of some rows."""
        return self.inputs[indices], None if self.base is None else self.base[indices]


class Overview(NamedTuple):
    """One row for each training patch."""

    summaries: np.ndarray
    superpixels: np.ndarray
    """(patches, L): how many superpixels of each class the patch has."""
    folds: np.ndarray


class CrossFit(NamedTuple):
    by_fold: tuple[Local, ...]
    """Each was trained without its fold."""
    seen: np.ndarray
    """(folds, L): true where a fold holds so much of a class that those labels were not held out."""

    def merged(self) -> Local:
        first = self.by_fold[0]
        classifiers = zip(*(local.classifiers for local in self.by_fold), strict=True)
        gates = [local.gate for local in self.by_fold if local.gate]
        return replace(
            first, classifiers=tuple(map(average, classifiers)), gate=average(gates) if gates else None
        )


def fit_local(rows: Rows, overview: Overview, recipe: Recipe, rng: np.random.Generator) -> CrossFit:
    """Fit each of the recipe's numbers of contexts, and keep the one that labels held-out rows best."""
    seen = too_rare_to_hold_out(rows.targets, rows.folds, recipe.folds)
    most = max(len(overview.summaries) // _LEAST_PATCHES_PER_CONTEXT, 1) if recipe.folds > 1 else 1
    counts = [count for count in recipe.contexts if count <= most] or recipe.contexts[:1]
    everywhere = np.ones((len(overview.summaries), 1), np.float32)
    shared = None if recipe.classifier_per_context else _fit_classifiers(rows, everywhere, seen, recipe, rng)

    candidates = []
    for count in counts:
        shares, _, responsibilities = fit_unigrams(overview.superpixels, count, rng)
        classifiers = shared or _fit_classifiers(rows, responsibilities, seen, recipe, rng)
        summaries = overview.summaries
        if recipe.gate_reads_scores and len(shares) > 1:
            summaries = np.hstack([summaries, _held_out_shares(classifiers, rows, len(summaries))])
        gates = _fit_gates(summaries, overview.folds, responsibilities, recipe, rng)
        by_fold_parts = zip(classifiers, gates, strict=True)
        candidate = tuple(Local(*parts, shares, recipe.gate_reads_scores) for parts in by_fold_parts)
        candidates.append((candidate, summaries))
    best, least = candidates[0][0], np.inf
    if len(candidates) > 1:
        for candidate, summaries in candidates:
            if (error := _held_out_error(candidate, rows, summaries)) < _WORTHWHILE * least:
                best, least = candidate, error
    return CrossFit(best, seen)


def global_term(local: Local) -> np.ndarray:
    """The log μ (C, L) of eq. 6. A shared classifier knows the overall shares, so they are taken out."""
    shared = len(local.classifiers) < len(local.shares)
    return np.log(local.shares / local.shares.mean(axis=0) if shared else local.shares)


def _log_proba(classifiers: Sequence[Mlp], inputs: np.ndarray, base: np.ndarray | None) -> np.ndarray:
    logits = np.stack([classifier.logits(inputs) for classifier in classifiers])
    return log_softmax(logits if base is None else logits + base)


def _predicted_shares(log_proba: np.ndarray) -> np.ndarray:
    """The root of each classifier's share of each class in an image; the root lets small classes count."""
    shares = np.exp(log_proba).sum(axis=1) / max(log_proba.shape[1], 1)
    return np.tile(np.sqrt(shares).ravel(), _SHARE_REPEATS)


def _held_out_shares(by_fold: Sequence[Sequence[Mlp]], rows: Rows, patches: int) -> np.ndarray:
    """The predicted shares of each patch, from the classifiers that did not train on its rows."""
    log_proba = np.empty((len(by_fold[0]), *rows.targets.shape), np.float32)
    for fold, classifiers in enumerate(by_fold):
        held = np.flatnonzero(rows.folds == fold)
        log_proba[:, held] = _log_proba(classifiers, *rows.take(held))
    return np.stack([_predicted_shares(log_proba[:, rows.patches == patch]) for patch in range(patches)])


def _fit_classifiers(
    rows: Rows, responsibilities: np.ndarray, seen: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> list[tuple[Mlp, ...]]:
    def fit(job: tuple[tuple[int, int], np.random.Generator]) -> Mlp:
        (fold, context), own_rng = job
        weights = np.maximum(responsibilities[rows.patches, context], _STRANGER_WEIGHT)[:, None]
        allowed = (rows.folds != fold)[:, None] | seen[fold]
        return fit_mlp(rows.inputs, rows.targets * weights * allowed, recipe.classifier, own_rng, rows.base)

    count = responsibilities.shape[1]
    jobs = list(product(range(recipe.folds), range(count)))
    fitted = list(map_tasks(fit, list(zip(jobs, rng.spawn(len(jobs)), strict=True)), "Training classifiers"))
    return [tuple(fitted[fold * count : (fold + 1) * count]) for fold in range(recipe.folds)]


def _fit_gates(
    summaries: np.ndarray,
    folds: np.ndarray,
    responsibilities: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Sequence[Mlp | None]:
    if responsibilities.shape[1] == 1:
        return [None] * recipe.folds
    return [
        fit_mlp(
            summaries, responsibilities * ((folds != fold) | (recipe.folds == 1))[:, None], recipe.gate, rng
        )
        for fold in range(recipe.folds)
    ]


def _held_out_error(by_fold: Sequence[Local], rows: Rows, summaries: np.ndarray) -> float:
    def errors(fold: int) -> float:
        local, held = by_fold[fold], np.flatnonzero(rows.folds == fold)[::2]
        if not len(held):
            return 0
        log_proba = local.log_proba(*rows.take(held))
        if len(local.classifiers) < len(local.shares):
            log_proba = log_proba + global_term(local)[:, None] / 2
        gates = np.ones((len(summaries), 1)) if local.gate is None else softmax(local.gate.logits(summaries))
        labels = np.einsum("nc,cnl->nl", gates[rows.patches[held]], softmax(log_proba)).argmax(axis=1)
        return float(rows.targets[held].sum() - rows.targets[held, labels].sum())

    return sum(map_tasks(errors, range(len(by_fold))))
