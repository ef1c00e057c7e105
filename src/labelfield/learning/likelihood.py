"""Three ways to fit a random field to labels: likelihood, pseudo-likelihood and contrastive divergence.

Each takes `Potentials`, `targets` (N, L) and a generator, and gives a loss summed over nodes with its
`Gradient`. A node's label is the class with the largest share in `targets`; a row of zeros is hidden.
Every node weighs the mean sum of the other rows, so that a prior means the same against any objective.
"""

import numpy as np

from labelfield.inference.gibbs import conditional_scores, gibbs_sample
from labelfield.inference.loopy import expectations
from labelfield.inference.potentials import EdgeGradient, Gradient, Potentials
from labelfield.inference.softmax import softmax

_IMPUTING_SWEEPS, _CONTRASTING_SWEEPS = 10, 3


def likelihood(
    potentials: Potentials, targets: np.ndarray, rng: np.random.Generator
) -> tuple[float, Gradient]:
    """−log P(known labels), by belief propagation (eq. 11-13 of He et al. 2006).

    It is log Z less the log Z of the same field with the known labels held, which sums the hidden ones out.
    """
    labels, known = targets.argmax(axis=1), targets.sum(axis=1) > 0
    if known.all():
        held: tuple[float, Gradient] = _score(potentials, labels)
    else:
        allowed = ~known[:, None] | (labels[:, None] == np.arange(targets.shape[1]))
        held = expectations(potentials._replace(unary=np.where(allowed, potentials.unary, -np.inf)))
    return _difference(expectations(potentials), held, _weight(targets))


def contrastive_divergence(
    potentials: Potentials, targets: np.ndarray, rng: np.random.Generator
) -> tuple[float, Gradient]:
    """How much a few Gibbs sweeps away from the true labels raise the score (Hinton, 2002).

    The gradient is a noisy estimate of the likelihood's, and the loss is only a sign of progress.
    """
    labels = _imputed(potentials, targets, rng)
    drifted = gibbs_sample(potentials, labels, np.arange(len(labels)), _CONTRASTING_SWEEPS, rng)
    return _difference(_score(potentials, drifted), _score(potentials, labels), _weight(targets))


def pseudo_likelihood(
    potentials: Potentials, targets: np.ndarray, rng: np.random.Generator
) -> tuple[float, Gradient]:
    """−Σ log P(l_i | its neighbours' labels) over the known nodes (Besag, 1975)."""
    labels, known = _imputed(potentials, targets, rng), targets.sum(axis=1) > 0
    scores = conditional_scores(potentials, labels)
    truth = np.eye(targets.shape[1], dtype=np.float32)[labels]
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(labels)), labels]
    errors = (softmax(scores) - truth) * known[:, None] * _weight(targets)
    by_edges = []
    for edges in potentials.edge_sets:
        left, right = edges.pairs.T
        table = errors[left].T @ truth[right] + errors[right].T @ truth[left]
        by_potts_weight = errors[left, labels[right]] + errors[right, labels[left]]
        by_edges.append(EdgeGradient((table + table.T) / 2, by_potts_weight))
    return _weight(targets) * float(losses[known].sum(dtype=np.float64)), Gradient(errors, tuple(by_edges))


def _weight(targets: np.ndarray) -> float:
    return float(targets.sum() / max(np.count_nonzero(targets.sum(axis=1)), 1))


def _imputed(potentials: Potentials, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The known labels, and for the hidden nodes a draw from the field given those, as in stochastic EM."""
    known = targets.sum(axis=1) > 0
    labels = np.where(known, targets.argmax(axis=1), potentials.unary.argmax(axis=1))
    return gibbs_sample(potentials, labels, np.flatnonzero(~known), _IMPUTING_SWEEPS, rng)


def _score(potentials: Potentials, labels: np.ndarray) -> tuple[float, Gradient]:
    """The unnormalised log probability of one labelling, and its derivatives."""
    count = potentials.unary.shape[1]
    score = potentials.unary[np.arange(len(labels)), labels].sum(dtype=np.float64)
    by_edges = []
    for pairs, theta, potts_weight in potentials.edge_sets:
        left, right = labels[pairs.T]
        table = np.bincount(left * count + right, minlength=count**2).reshape(count, count).astype(np.float32)
        agree = left == right
        score += (table * theta).sum(dtype=np.float64) + potts_weight[agree].sum(dtype=np.float64)
        by_edges.append(EdgeGradient((table + table.T) / 2, agree.astype(np.float32)))
    return float(score), Gradient(np.eye(count, dtype=np.float32)[labels], tuple(by_edges))


def _difference(
    model: tuple[float, Gradient], data: tuple[float, Gradient], weight: float
) -> tuple[float, Gradient]:
    (model_score, expected), (data_score, observed) = model, data
    by_edges = tuple(
        EdgeGradient(weight * (ours.theta - theirs.theta), weight * (ours.potts_weight - theirs.potts_weight))
        for ours, theirs in zip(expected.edge_sets, observed.edge_sets, strict=True)
    )
    return weight * (model_score - data_score), Gradient(weight * (expected.unary - observed.unary), by_edges)
