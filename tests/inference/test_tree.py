from itertools import product

import numpy as np
import pytest

from labelfield.errors import InputError
from labelfield.inference.tree import max_sum


def total(labels, unary, agreement, parents, narrower):
    score = sum(unary[node, label] for node, label in enumerate(labels))
    for node in range(1, len(labels)):
        above, label = labels[parents[node]], labels[node]
        score += agreement[node, label] if above == label else 0 if narrower[above, label] else -np.inf
    return score


@pytest.mark.parametrize("seed", range(60))
def test_decoding_equals_enumeration(seed):
    """Small whole numbers of both signs make ties common."""
    rng = np.random.default_rng(seed)
    nodes, labels = rng.integers(1, 6), rng.integers(1, 5)
    parents = np.array([0, *(rng.integers(node) for node in range(1, nodes))])
    narrower = (rng.random((labels, labels)) < 0.5) & ~np.eye(labels, dtype=bool)
    unary, agreement = rng.integers(-2, 3, (2, 3, nodes, labels)).astype(float)
    unary[..., 1:][rng.random((3, nodes, labels - 1)) < 0.1] = -np.inf

    for found, *potentials in zip(
        max_sum(unary, agreement, parents, narrower), unary, agreement, strict=True
    ):
        model = (*potentials, parents, narrower)
        assert total(found, *model) == max(total(y, *model) for y in product(range(labels), repeat=nodes))


def test_agreement_broadcasts():
    unary, narrower = [[[0, 5], [1, 0]]], [[False, False], [True, False]]
    assert max_sum(unary, 0, [0, 0], narrower).tolist() == [[1, 0]]
    assert max_sum(unary, 2, [0, 0], narrower).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("unary", "parents", "narrower", "culprit"),
    [
        (np.zeros((2, 2)), [0, 0], np.zeros((2, 2)), "unary"),
        (np.zeros((1, 2, 2)), [0, 1], np.zeros((2, 2)), "parents"),
        (np.zeros((1, 2, 2)), [0], np.zeros((2, 2)), "parents"),
        (np.zeros((1, 2, 2)), [0, 0], np.eye(2), "narrower"),
    ],
)
def test_malformed_trees_are_refused(unary, parents, narrower, culprit):
    with pytest.raises(InputError, match=culprit):
        max_sum(unary, 0, parents, narrower)
