"""Gibbs sampling, and the scores of each node's labels given its neighbours' on which it rests."""

import numpy as np

from labelfield.inference.potentials import Potentials
from labelfield.runtime.compiled import kernel


def conditional_scores(potentials: Potentials, labels: np.ndarray) -> np.ndarray:
    """(N, L) log P(l_i = k | the other nodes' `labels`), up to a constant for each node."""
    scores = potentials.unary.astype(np.float32, order="C")
    for pairs, theta, potts_weight in potentials.edge_sets:
        _add_neighbours(scores, labels, pairs, theta, potts_weight)
    return scores


def gibbs_sample(
    potentials: Potentials, labels: np.ndarray, free: np.ndarray, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Starting from `labels`, redraw each of the nodes listed in `free`, in turn, `sweeps` times.

    There must be at least one edge set, which may be empty.
    """
    unary, edge_sets = potentials
    if not len(free):
        return labels
    pairs = np.concatenate([edges.pairs for edges in edge_sets])
    ends = np.argsort(pairs.ravel(), kind="stable")
    starts = np.searchsorted(pairs.ravel()[ends], np.arange(len(unary) + 1))
    sets = np.repeat(np.arange(len(edge_sets)), [len(edges.pairs) for edges in edge_sets])[ends // 2]
    potts_weight = np.concatenate([edges.potts_weight for edges in edge_sets])[ends // 2]
    thetas = np.stack([edges.theta for edges in edge_sets])
    neighbours = pairs.ravel()[ends ^ 1]
    labels, own = labels.copy(), unary[free]
    for _ in range(sweeps):
        # The best label under Gumbel noise is a draw from the softmax, with no exp in the kernel.
        _redraw(
            labels, free, own + rng.gumbel(size=own.shape), starts, neighbours, sets, thetas, potts_weight
        )
    return labels


@kernel
def _add_neighbours(
    scores: np.ndarray, labels: np.ndarray, pairs: np.ndarray, theta: np.ndarray, potts_weight: np.ndarray
) -> None:
    for edge in range(len(pairs)):
        for end in range(2):
            node, other = pairs[edge, end], labels[pairs[edge, 1 - end]]
            for k in range(len(theta)):
                scores[node, k] += theta[other, k]
            scores[node, other] += potts_weight[edge]


@kernel
def _redraw(
    labels: np.ndarray,
    free: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    sets: np.ndarray,
    thetas: np.ndarray,
    potts_weight: np.ndarray,
) -> None:
    for row, node in enumerate(free):
        for link in range(starts[node], starts[node + 1]):
            other = labels[neighbours[link]]
            for k in range(scores.shape[1]):
                scores[row, k] += thetas[sets[link], other, k]
            scores[row, other] += potts_weight[link]
        labels[node] = scores[row].argmax()
