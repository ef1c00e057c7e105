import numpy as np
import pytest
from enumeration import all_scores, directional_derivatives, exact_marginals, random_field, random_tree
from scipy.special import logsumexp, softmax

import labelfield
from labelfield.inference import loopy_marginals
from labelfield.inference.loopy import belief_propagation, expectations
from labelfield.inference.potentials import EdgeSet, Potentials


@pytest.mark.parametrize("scale", [1, 4, 30])
@pytest.mark.parametrize("seed", range(12))
def test_marginals_and_log_partition_equal_enumeration_on_trees(seed, scale):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, rng.integers(1, 7), rng.integers(1, 6), sets=seed % 3 + 1, scale=scale)
    np.testing.assert_allclose(belief_propagation(tree), exact_marginals(tree), atol=2e-4)
    assert expectations(tree).log_partition == pytest.approx(logsumexp(all_scores(tree)[1]), abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_statistics_are_the_derivatives_of_the_exact_log_partition(seed):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 6, 3, sets=2)
    slopes = directional_derivatives(
        lambda p: logsumexp(all_scores(p)[1]), tree, expectations(tree).statistics, rng
    )
    np.testing.assert_allclose(*slopes, atol=1e-3)


def textbook_marginals(potentials, sweeps):
    links = [
        (i, j, theta + bonus * np.eye(len(theta)))
        for pairs, theta, potts_weight in potentials.edge_sets
        for pair, bonus in zip(pairs, potts_weight, strict=True)
        for i, j in (pair, pair[::-1])
    ]
    senders, receivers, tables = map(np.array, zip(*links, strict=True))
    messages = np.zeros(tables.shape[:2])
    beliefs = potentials.unary.astype(float)
    for _ in range(sweeps):
        cavities = beliefs[senders] - messages[np.arange(len(links)) ^ 1]
        messages = logsumexp(cavities[:, :, None] + tables, axis=1)
        messages -= messages.max(axis=1, keepdims=True)
        beliefs = potentials.unary.astype(float)
        np.add.at(beliefs, receivers, messages)
    return softmax(beliefs, axis=1)


@pytest.mark.parametrize(("labels", "sweeps"), [(2, 1), (7, 3), (12, 10)])
def test_each_sweep_equals_the_log_domain_update_on_a_loopy_graph(labels, sweeps):
    rng = np.random.default_rng(labels)
    field = random_field(rng, [rng.choice(200, 2, replace=False) for _ in range(500)], 200, labels, sets=2)
    np.testing.assert_allclose(
        belief_propagation(field, sweeps, 0), textbook_marginals(field, sweeps), atol=1e-4
    )


def test_a_hub_weighs_hundreds_of_conflicting_neighbours():
    unary = np.float32([[0, 0]] + [[3, 0]] * 300 + [[0, 3]] * 301)
    spokes = np.int32([(0, leaf) for leaf in range(1, 602)])
    star = Potentials(unary, (EdgeSet(spokes, np.zeros((2, 2), np.float32), np.ones(601, np.float32)),))
    np.testing.assert_allclose(belief_propagation(star), textbook_marginals(star, 2), atol=1e-3)


@pytest.mark.parametrize("symmetric", [True, False])
def test_public_function_follows_equation_5(symmetric):
    rng = np.random.default_rng(0)
    unary, theta, boundary = rng.normal(size=(3, 4)), rng.normal(size=(4, 4)), [0.2, 0.7]
    theta = theta + theta.T if symmetric else theta
    first, second = (np.exp(theta) * np.where(np.eye(4), 1 - p, p) for p in boundary)
    joint = np.einsum("a,b,c,ab,cb->abc", *np.exp(unary), first, second)
    expected = np.array([joint.sum((1, 2)), joint.sum((0, 2)), joint.sum((0, 1))]) / joint.sum()
    np.testing.assert_allclose(loopy_marginals(unary, [(0, 1), (2, 1)], theta, boundary), expected, atol=1e-5)


def test_without_edges_marginals_are_the_softmax():
    unary = np.array([[0.0, 1.0, -np.inf]])
    np.testing.assert_allclose(loopy_marginals(unary, [], np.eye(3), []), softmax(unary, axis=1), atol=1e-6)
    np.testing.assert_allclose(belief_propagation(Potentials(unary, ())), softmax(unary, axis=1), atol=1e-6)


def test_certain_boundaries_are_hard_constraints():
    marginals = loopy_marginals([[100, 0], [0, 60], [0, 0]], [(0, 1), (1, 2)], np.zeros((2, 2)), [0, 1])
    np.testing.assert_allclose(marginals, [[1, 0], [1, 0], [0, 1]], atol=1e-6)


@pytest.mark.parametrize("scale", [1e2, 1e4, 1e30])
def test_extreme_scores_stay_finite(scale):
    rng = np.random.default_rng(0)
    field = random_field(rng, np.transpose(np.triu_indices(12, 1)), 12, 4, scale=scale)
    log_partition, (marginals, ((table, agreement),)) = expectations(field)
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-5)
    assert np.isfinite([log_partition, table.sum(), agreement.sum()]).all()


@pytest.mark.parametrize(
    "mistake",
    [
        {"log_unary": np.zeros(2)},
        {"log_unary": [[0, np.nan], [0, 0]]},
        {"log_unary": [[-np.inf, -np.inf], [0, 0]]},
        {"edges": [(0, 2)]},
        {"edges": [(-1, 0)]},
        {"edges": [(1, 1)]},
        {"edges": [(0.0, 1.0)]},
        {"theta": np.zeros((3, 3))},
        {"boundary": [1.5]},
        {"boundary": [0.5, 0.5]},
        {"max_iter": -1},
    ],
)
def test_mistakes_are_named(mistake):
    sound = {"log_unary": np.zeros((2, 2)), "edges": [(0, 1)], "theta": np.eye(2), "boundary": [0.5]}
    with pytest.raises(labelfield.InputError, match=next(iter(mistake))):
        loopy_marginals(**sound | mistake)
