import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.signal import correlate
from scipy.special import softmax

from labelfield.learning.muon import orthogonalised
from labelfield.learning.unet import layers
from labelfield.learning.unet.dice import dice_gradients
from labelfield.learning.unet.network import UNet


@pytest.mark.parametrize(
    ("shape", "side"), [((1, 1, 8), 3), ((5, 13, 8), 3), ((9, 8, 24), 3), ((4, 7, 16), 1)]
)
def test_a_convolution_is_scipys(shape, side):
    rng = np.random.default_rng(0)
    values, weights, bias = (
        rng.standard_normal(size, np.float32) for size in (shape, (side, side, shape[2], 32), 32)
    )
    padded = np.pad(values, [(side // 2,) * 2] * 2 + [(0, 0)])
    expected = np.dstack([correlate(padded, weights[..., out], "valid") for out in range(32)]) + bias
    np.testing.assert_allclose(layers.convolve(values, weights, bias, 0), expected.clip(0), atol=1e-4)


def test_folding_puts_each_square_into_one_pixel():
    pixels = np.random.default_rng(0).random((4, 6, 3), np.float32)
    folded = layers.fold(pixels, 2, np.zeros((2, 3, 16), np.float32))
    np.testing.assert_array_equal(folded[1, 2], [*pixels[2:, 4:].ravel(), 0, 0, 0, 0])
    np.testing.assert_array_equal(layers.unfold(folded, 2, np.empty_like(pixels)), pixels)


@pytest.mark.parametrize(("has_context", "block"), [(True, 1), (False, 1), (True, 2)])
def test_gradients_are_finite_differences(has_context, block):
    rng = np.random.default_rng(1)
    network = UNet.random(3, 5, 4, [(16,), (32, 16), (16,)], rng, context_level=1, block=block)
    network.head.weights[:] = rng.standard_normal(network.head.weights.shape)
    shape = (12 * block, 20 * block)
    pixels, context, by_scores = (
        rng.standard_normal(size, np.float32) for size in ((*shape, 3), (6, 10, 5), (*shape, 4))
    )
    context, tape = context if has_context else None, []
    network(pixels, context, tape)
    for parameter, gradient in zip(network.parameters, network.gradients(tape, by_scores), strict=True):
        step, ends = 1e-4 * (gradient / (np.linalg.norm(gradient) + 1e-9) + 1 / gradient.size), []
        for change in (step, -2 * step):
            parameter += change
            ends.append(np.sum(network(pixels, context) * by_scores, dtype=float))
        parameter += step
        assert ends[0] - ends[1] == pytest.approx(2 * np.sum(step * gradient), rel=0.03, abs=3e-4)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = np.random.default_rng(2).standard_normal(shape, np.float32)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    middle = left.T @ orthogonalised(matrix) @ right.T
    np.testing.assert_allclose(middle, np.diag(np.diag(middle)), atol=1e-3)
    assert 0.65 < np.diag(middle).min() < np.diag(middle).max() < 1.25


def test_dice_gradients_are_finite_differences():
    rng = np.random.default_rng(3)
    scores, weights = rng.standard_normal((2, 3, 4, 3)), rng.random((2, 3, 4), np.float32)
    masks = rng.choice(np.uint8([0, 1, 2, 255]), (2, 3, 4))
    targets = np.eye(256, 3)[masks].reshape(-1, 3) * weights.reshape(-1, 1)

    def loss(flat):
        found = softmax(flat.reshape(-1, 3), axis=1)
        sizes = np.sum(targets + targets.sum(axis=1, keepdims=True) * found, axis=0)
        dice = (2 * np.sum(targets * found, axis=0) + 1) / (sizes + 1)
        return -np.sum(targets * np.log(found)) / targets.sum() - dice.mean()

    expected = approx_fprime(scores.ravel(), loss, 1e-7)
    np.testing.assert_allclose(dice_gradients(scores, masks, weights).ravel(), expected, atol=1e-6)
