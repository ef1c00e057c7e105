import numpy as np
from scipy.special import log_softmax, softmax

from labelfield.learning.mlp import Mlp, MlpSettings, average, fit_mlp, loss_gradients


def random_mlp(rng):
    return Mlp(*(rng.standard_normal(shape) for shape in ((4, 6), 6, (6, 3), 3)))


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    mlp, inputs, base = random_mlp(rng), rng.standard_normal((9, 4)), rng.standard_normal((9, 3))
    shares = rng.dirichlet(np.ones(3), 9)

    def loss(name, change):
        moved = Mlp(**vars(mlp) | {name: getattr(mlp, name) + change})
        squares = np.sum(moved.hidden_weights**2) + np.sum(moved.output_weights**2)
        return 0.05 * squares - np.sum(shares * log_softmax(moved.logits(inputs) + base, axis=1)) / 9

    for name, gradient in zip(vars(mlp), loss_gradients(mlp, inputs, shares, 0.1, base), strict=True):
        step = 1e-6 * rng.standard_normal(gradient.shape)
        np.testing.assert_allclose(
            (loss(name, step) - loss(name, -step)) / 2, np.sum(gradient * step), rtol=1e-3
        )


def test_it_learns_exclusive_or_from_inputs_of_any_scale():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (2000, 2))
    labels = (inputs.prod(axis=1) > 0).astype(int)
    inputs = (inputs * [300, 100] + 5000).astype(np.float32)
    mlp = fit_mlp(inputs[:1000], np.eye(2)[labels[:1000]], MlpSettings(), rng)
    assert np.mean(mlp.logits(inputs[1000:]).argmax(axis=1) == labels[1000:]) > 0.95


def test_soft_targets_are_met_in_proportion_to_their_weights():
    targets = np.array([[3, 0], [0.5, 0.5], [0, 0]])
    mlp = fit_mlp(np.ones((3, 1), np.float32), targets, MlpSettings(), np.random.default_rng(0))
    np.testing.assert_allclose(softmax(mlp.logits(np.ones((1, 1)))), [[7 / 8, 1 / 8]], atol=0.02)


def test_an_average_scores_the_mean():
    rng = np.random.default_rng(0)
    mlps, inputs = [random_mlp(rng) for _ in range(3)], rng.standard_normal((5, 4))
    np.testing.assert_allclose(
        average(mlps).logits(inputs), np.mean([m.logits(inputs) for m in mlps], axis=0)
    )
