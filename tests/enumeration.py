"""Small random fields, and their exact distributions by listing every labelling."""

import itertools

import numpy as np
from scipy.special import logsumexp

from labelfield.inference.potentials import EdgeSet, Potentials


def random_field(rng, pairs, nodes, labels, sets=1, scale=1.0):
    """Random potentials on `pairs`, which are dealt at random among `sets` edge sets."""
    pairs = np.array(pairs, np.int32).reshape(-1, 2)
    owner = rng.integers(sets, size=len(pairs))

    def normal(*shape):
        return (scale * rng.standard_normal(shape)).astype(np.float32)

    def edge_set(own):
        half = normal(labels, labels) / 2
        return EdgeSet(own, half + half.T, normal(len(own)))

    return Potentials(normal(nodes, labels), tuple(edge_set(pairs[owner == s]) for s in range(sets)))


def random_tree(rng, nodes, labels, sets=1, scale=1.0):
    names = rng.permutation(nodes)
    pairs = [rng.permutation([names[i], names[rng.integers(i)]]) for i in range(1, nodes)]
    return random_field(rng, pairs, nodes, labels, sets, scale)


def all_scores(potentials):
    """Every labelling (K, N) and its unnormalised log probability (K,)."""
    nodes, labels = potentials.unary.shape
    labellings = np.array(list(itertools.product(range(labels), repeat=nodes)))
    scores = potentials.unary[np.arange(nodes), labellings].sum(axis=1, dtype=float)
    for pairs, theta, potts_weight in potentials.edge_sets:
        left, right = labellings[:, pairs[:, 0]], labellings[:, pairs[:, 1]]
        scores += (theta[left, right].astype(float) + potts_weight * (left == right)).sum(axis=1)
    return labellings, scores


def exact_marginals(potentials):
    labellings, scores = all_scores(potentials)
    one_hot = np.eye(potentials.unary.shape[1])[labellings]
    return np.tensordot(np.exp(scores - logsumexp(scores)), one_hot, 1)


def directional_derivatives(loss, potentials, gradient, rng, step=1e-2):
    """Slopes of `loss` in a random direction for each array: by finite differences, and by `gradient`."""

    def arrays(field):
        return [
            field.unary,
            *(part for edges in field.edge_sets for part in (edges.theta, edges.potts_weight)),
        ]

    def moved(index, change):
        parts = arrays(potentials)
        parts[index] = (parts[index] + change).astype(np.float32)
        sets = zip(potentials.edge_sets, parts[1::2], parts[2::2], strict=True)
        return Potentials(parts[0], tuple(EdgeSet(edges.pairs, *rest) for edges, *rest in sets))

    slopes = []
    for index, derivative in enumerate(arrays(gradient)):
        direction = rng.standard_normal(derivative.shape)
        if index % 2:
            direction = (direction + direction.T) / 2
        rise = loss(moved(index, step * direction)) - loss(moved(index, -step * direction))
        slopes.append((rise / (2 * step), (derivative * direction).sum()))
    return np.transpose(slopes)
