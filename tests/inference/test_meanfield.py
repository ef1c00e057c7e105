import itertools

import numpy as np
import pytest
from enumeration import directional_derivatives, exact_marginals, random_field
from scipy import special

from labelfield.inference.meanfield import mean_field
from labelfield.inference.softmax import softmax
from labelfield.learning.marginal_loss import marginal_loss

COMPLETE = list(itertools.combinations(range(6), 2))


def dense_mean_field(potentials, steps):
    nodes, labels = potentials.unary.shape
    couplings = np.zeros((nodes, labels, nodes, labels))
    for pairs, theta, potts_weight in potentials.edge_sets:
        for (i, j), pull in zip(pairs, potts_weight, strict=True):
            couplings[i, :, j] = couplings[j, :, i] = theta + pull * np.eye(labels)
    marginals = special.softmax(potentials.unary, axis=1)
    for _ in range(steps):
        marginals = special.softmax(potentials.unary + np.tensordot(couplings, marginals), axis=1)
    return marginals


@pytest.mark.parametrize("labels", [2, 8, 11])
def test_steps_equal_the_dense_formula(labels):
    field = random_field(np.random.default_rng(labels), COMPLETE, 6, labels, sets=2, scale=0.5)
    np.testing.assert_allclose(mean_field(field, 4), dense_mean_field(field, 4), atol=1e-5)


def test_weak_coupling_is_nearly_exact():
    field = random_field(np.random.default_rng(0), COMPLETE, 6, 3, scale=0.1)
    truth = exact_marginals(field)
    assert np.abs(mean_field(field) - truth).max() < np.abs(mean_field(field, 0) - truth).max() / 10


@pytest.mark.parametrize(("pairs", "nodes", "scale"), [([], 1, 1), ([], 4, 1), (COMPLETE, 6, 1e6)])
def test_degenerate_fields_give_distributions(pairs, nodes, scale):
    marginals = mean_field(random_field(np.random.default_rng(0), pairs, nodes, 3, scale=scale))
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("labels", [3, 10])
def test_the_gradient_of_the_marginal_loss_equals_finite_differences(labels):
    rng = np.random.default_rng(labels)
    field = random_field(rng, COMPLETE, 6, labels, sets=2, scale=0.4)
    targets = rng.random((6, labels), np.float32)
    targets[0] = 0
    _, gradient = marginal_loss(field, targets, rng)
    slopes = directional_derivatives(
        lambda moved: marginal_loss(moved, targets, rng)[0], field, gradient, rng
    )
    np.testing.assert_allclose(*slopes, rtol=0.02, atol=2e-3)


def test_softmax_equals_scipys():
    scores = np.random.default_rng(0).normal(0, 30, (4, 5, 7))
    np.testing.assert_allclose(softmax(scores), special.softmax(scores, axis=-1), atol=1e-5)
