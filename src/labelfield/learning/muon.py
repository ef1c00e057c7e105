"""Muon (Jordan et al., 2024): momentum whose singular values are all set to about one.

A small convolutional network needs several times fewer of its steps than of Adam's.
"""

from collections.abc import Sequence

import numpy as np

_MOMENTUM = np.float32(0.9)
_QUINTIC, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


class Muon:
    """Descends on C-ordered float32 `parameters`, each taken as a matrix whose columns are its last axis."""

    def __init__(self, parameters: Sequence[np.ndarray], rate: float, steps: int, decay: float = 0) -> None:
        self._decay = decay
        self._matrices = [parameter.reshape(-1, parameter.shape[-1]) for parameter in parameters]
        self._momenta = [np.zeros_like(matrix) for matrix in self._matrices]
        # A short rise, and then a straight fall to zero.
        self._rates = iter(
            np.interp(np.arange(steps), (-1, steps / 20, steps / 3, steps), (0, rate, rate, 0)).tolist()
        )

    def step(self, gradients: Sequence[np.ndarray]) -> None:
        rate = next(self._rates)
        for matrix, momentum, gradient in zip(self._matrices, self._momenta, gradients, strict=True):
            momentum *= _MOMENTUM
            momentum += gradient.reshape(matrix.shape)
            matrix *= 1 - rate * self._decay
            matrix -= rate * orthogonalised(gradient.reshape(matrix.shape) + _MOMENTUM * momentum)


def orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its singular values moved to between 0.7 and 1.2, by Newton-Schulz iteration."""
    if matrix.shape[0] < matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + np.float32(1e-12))
    # The iteration runs on the small Gram matrix, and is applied to the tall one once.
    gram, identity = matrix.T @ matrix, np.eye(matrix.shape[1], dtype=np.float32)
    product, (linear, cubic, quintic) = identity, _QUINTIC
    for _ in range(_ITERATIONS):
        factor = linear * identity + cubic * gram + quintic * (gram @ gram)
        product, gram = product @ factor, factor @ gram @ factor
    return matrix @ product
