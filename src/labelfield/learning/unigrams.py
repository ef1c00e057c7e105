"""Contexts as a mixture of unigrams, fitted by EM (He et al. 2006, section 4.2, step 1).

P(labels of an image) = Σ_c prior[c] · Π_k distribution[c, k] ^ counts[k]
"""

from typing import NamedTuple

import numpy as np

_RESTARTS, _MOST_STEPS, _TOLERANCE = 16, 200, 1e-7
# A pseudo-count, so that no class in any context, and no context, gets probability 0.
SMOOTHING = 0.5


class Unigrams(NamedTuple):
    distributions: np.ndarray
    """(C, L): each context's label distribution, the μ of eq. 6."""
    priors: np.ndarray
    """(C,)."""
    responsibilities: np.ndarray
    """(images, C): the posterior over contexts of each image."""


def fit_unigrams(counts: np.ndarray, contexts: int, rng: np.random.Generator) -> Unigrams:
    """Cluster images by `counts` (images, L), their numbers of superpixels of each class.

    Gives float32 arrays, the commonest context first. A context that ends with no image is dropped,
    so there may be fewer than `contexts`.
    """
    counts = np.asarray(counts, np.float64)
    starts = np.stack([_spread_start(counts, contexts, rng) for _ in range(_RESTARTS)])
    responsibilities, objectives = _converge(counts, starts)
    best = responsibilities[objectives.argmax()]
    members = np.bincount(best.argmax(axis=1), minlength=contexts)
    kept = np.argsort(-members, kind="stable")[: np.count_nonzero(members)]
    fitted, _ = em_step(counts, best[:, kept])
    return Unigrams(*(part.astype(np.float32) for part in fitted))


def em_step(counts: np.ndarray, responsibilities: np.ndarray) -> tuple[Unigrams, np.ndarray]:
    """Refit the mixture to `responsibilities` (..., images, C); leading axes are independent runs.

    Also gives each run's log likelihood plus the log prior of the smoothing, which no step lowers.
    """
    distributions = _normalised(responsibilities.mT @ counts + SMOOTHING)
    priors = _normalised(responsibilities.sum(axis=-2) + SMOOTHING)
    log_distributions, log_priors = np.log(distributions), np.log(priors)
    joint = counts @ log_distributions.mT + log_priors[..., None, :]
    peak = joint.max(axis=-1, keepdims=True)
    relative = np.exp(joint - peak)
    likelihood = (peak[..., 0] + np.log(relative.sum(axis=-1))).sum(axis=-1)
    log_prior = SMOOTHING * (log_distributions.sum(axis=(-2, -1)) + log_priors.sum(axis=-1))
    return Unigrams(distributions, priors, _normalised(relative)), likelihood + log_prior


def _converge(counts: np.ndarray, responsibilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    previous = np.full(len(responsibilities), -np.inf)
    for _ in range(_MOST_STEPS):
        (_, _, responsibilities), objectives = em_step(counts, responsibilities)
        if np.all(objectives - previous <= _TOLERANCE * np.abs(objectives)):
            break
        previous = objectives
    return responsibilities, objectives


def _spread_start(counts: np.ndarray, contexts: int, rng: np.random.Generator) -> np.ndarray:
    """Give each image to the nearest of some distant images, drawn as in k-means++ by Hellinger distance."""
    points = np.sqrt(_normalised(counts + SMOOTHING))
    distances = np.full((len(points), contexts), 2.0)
    for context in range(contexts):
        seed = rng.choice(len(points), p=_normalised(distances.min(axis=1) + 1e-12))
        distances[:, context] = np.square(points - points[seed]).sum(axis=1)
    return np.eye(contexts)[distances.argmin(axis=1)]


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)
