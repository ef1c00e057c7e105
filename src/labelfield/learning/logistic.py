"""Sparse logistic regression, one class against the rest.

    minimise  mean log(1 + exp(∓(x · w + b))) + penalty · ‖w‖₁

by accelerated proximal gradient descent (FISTA; Beck and Teboulle, 2009). All classes, and all the
subsets of a cross-validation, share each pass over the inputs.
"""

from dataclasses import dataclass

import numpy as np

from labelfield.runtime.records import stored_as


@stored_as("logistic")
@dataclass(frozen=True)
class Logistic:
    weights: np.ndarray
    """(D, C)."""
    bias: np.ndarray

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return sigmoid(inputs @ self.weights + self.bias)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def fit_sparse_logistic(
    inputs: np.ndarray, targets: np.ndarray, subsets: np.ndarray, penalty: float, steps: int = 100
) -> list[Logistic]:
    """Fit float32 `inputs` (N, D) to boolean `targets` (N, C), once for each row of `subsets` (M, N)."""
    class_count = targets.shape[1]
    shares = subsets / np.maximum(subsets.sum(axis=1, keepdims=True), 1)
    shares = np.repeat(shares.T, class_count, axis=1).astype(np.float32)
    targets = np.tile(targets, len(subsets)).astype(np.float32)
    # Centring parts the bias from the weights, so that each can take the longest step that suits it.
    centre = inputs.mean(axis=0)
    rates = np.clip((shares * targets).sum(axis=0), 1e-4, 1 - 1e-4)
    bias_step = 2 / np.sqrt(4 * rates * (1 - rates))
    step = bias_step / (_top_variance(inputs, centre) * shares.max() * len(inputs) + 1e-12)

    weights, bias = np.zeros((inputs.shape[1], len(rates)), np.float32), np.log(rates / (1 - rates))
    ahead, bias_ahead = weights, bias
    for done in range(steps):
        errors = shares * (sigmoid(inputs @ ahead + (bias_ahead - centre @ ahead)) - targets)
        total = errors.sum(axis=0)
        moved = ahead - step * ((errors.T @ inputs).T - np.outer(centre, total))
        moved -= np.clip(moved, -step * penalty, step * penalty)
        bias_moved = bias_ahead - bias_step * total
        momentum = done / (done + 3)
        ahead, bias_ahead = moved + momentum * (moved - weights), bias_moved + momentum * (bias_moved - bias)
        weights, bias = moved, bias_moved
    parts = np.split(weights, len(subsets), axis=1), np.split(bias - centre @ weights, len(subsets))
    return [Logistic(np.ascontiguousarray(w), b) for w, b in zip(*parts, strict=True)]


def _top_variance(inputs: np.ndarray, centre: np.ndarray) -> float:
    """The variance along the first principal axis, by power iteration; it limits the step."""
    axis = np.random.default_rng(0).standard_normal(inputs.shape[1], np.float32)
    for _ in range(12):
        axis /= np.linalg.norm(axis) + 1e-20
        axis = (inputs @ axis - centre @ axis) @ inputs / len(inputs)
    return float(np.linalg.norm(axis))
