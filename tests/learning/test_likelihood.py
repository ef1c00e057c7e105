import numpy as np
import pytest
from enumeration import all_scores, directional_derivatives, random_field, random_tree
from scipy.special import logsumexp

from labelfield.learning.likelihood import contrastive_divergence, likelihood, pseudo_likelihood

LOOP = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (1, 3)]
HIDDEN = pytest.mark.parametrize("hidden", [[], [1, 2]])


def shares(rng, hidden, nodes=5, labels=3):
    targets = rng.dirichlet(np.ones(labels), nodes).astype(np.float32)
    targets[hidden] = 0
    return targets


def flat(loss, gradient):
    return np.concatenate([loss, gradient.unary, *gradient.edge_sets[0]], axis=None)


def exact_loss(field, targets):
    labellings, scores = all_scores(field)
    fits = (labellings == targets.argmax(axis=1))[:, targets.any(axis=1)].all(axis=1)
    return logsumexp(scores) - logsumexp(scores[fits])


@HIDDEN
@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_its_gradient_equal_enumeration_on_trees(seed, hidden):
    rng = np.random.default_rng(seed)
    tree, targets = random_tree(rng, 5, 3, sets=2), shares(rng, hidden)
    loss, gradient = likelihood(tree, targets, rng)
    assert loss == pytest.approx(exact_loss(tree, targets), abs=1e-4)
    slopes = directional_derivatives(lambda field: exact_loss(field, targets), tree, gradient, rng)
    np.testing.assert_allclose(*slopes, atol=1e-3)


def test_pseudo_likelihood_is_the_sum_of_the_exact_conditionals():
    rng = np.random.default_rng(0)
    field, targets = random_field(rng, LOOP, 5, 3, sets=2), shares(rng, [])
    given_the_rest = [
        exact_loss(field, targets) - exact_loss(field, targets * keep[:, None]) for keep in 1 - np.eye(5)
    ]
    assert pseudo_likelihood(field, targets, rng)[0] == pytest.approx(sum(given_the_rest), abs=1e-4)


@HIDDEN
def test_pseudo_likelihood_gradient_equals_finite_differences(hidden):
    rng = np.random.default_rng(0)
    field, targets = random_field(rng, LOOP, 5, 3, sets=2), shares(rng, hidden)

    def objective(field):
        return pseudo_likelihood(field, targets, np.random.default_rng(1))

    slopes = directional_derivatives(lambda field: objective(field)[0], field, objective(field)[1], rng)
    np.testing.assert_allclose(*slopes, atol=2e-3)


@HIDDEN
def test_contrastive_divergence_averages_to_the_likelihood_gradient_when_the_chain_mixes(hidden):
    rng = np.random.default_rng(0)
    tree, targets = random_tree(rng, 5, 3, scale=0.7), shares(rng, hidden)

    mean = np.mean([flat(*contrastive_divergence(tree, targets, rng))[1:] for _ in range(1500)], axis=0)
    np.testing.assert_allclose(mean, flat(*likelihood(tree, targets, rng))[1:], atol=0.07)


@pytest.mark.parametrize("objective", [likelihood, pseudo_likelihood, contrastive_divergence])
def test_targets_in_pixels_scale_the_loss_and_its_gradient(objective):
    rng = np.random.default_rng(0)
    field, targets = random_field(rng, LOOP, 5, 3), shares(rng, [1])
    once, tenfold = (objective(field, scale * targets, np.random.default_rng(0)) for scale in (1, 10))
    np.testing.assert_allclose(flat(*tenfold), 10 * flat(*once), atol=1e-4)


@pytest.mark.parametrize("objective", [likelihood, pseudo_likelihood, contrastive_divergence])
def test_an_unlabelled_image_teaches_nothing(objective):
    rng = np.random.default_rng(0)
    loss, gradient = objective(random_field(rng, LOOP, 5, 3), np.zeros((5, 3), np.float32), rng)
    assert loss == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(
        np.concatenate([gradient.unary, *gradient.edge_sets[0]], axis=None), 0, atol=1e-6
    )


@pytest.mark.parametrize("objective", [likelihood, pseudo_likelihood, contrastive_divergence])
@pytest.mark.parametrize(("pairs", "nodes", "hidden"), [([], 1, []), ([], 3, [1]), (LOOP, 5, [1, 2])])
def test_degenerate_graphs_and_extreme_scores_stay_finite(objective, pairs, nodes, hidden):
    rng = np.random.default_rng(0)
    loss, gradient = objective(random_field(rng, pairs, nodes, 3, scale=1e3), shares(rng, hidden, nodes), rng)
    assert np.isfinite(flat(loss, gradient)).all()
