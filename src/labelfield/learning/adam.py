"""Adam (Kingma and Ba, 2015) on a cosine schedule, updating arrays in place."""

import math
from collections.abc import Sequence

import numpy as np

from labelfield.runtime.compiled import kernel

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.99


class Adam:
    """Descends on C-ordered float32 `parameters` for `steps` steps, the `rate` falling to zero.

    There is one rate, or one for each array.
    """

    def __init__(self, parameters: Sequence[np.ndarray], rate: float | Sequence[float], steps: int) -> None:
        self._parameters = [parameter.reshape(-1) for parameter in parameters]
        self._moments = [np.zeros((2, parameter.size), np.float32) for parameter in parameters]
        self._rates = np.broadcast_to(rate, len(parameters))
        self._steps, self._done = steps, 0

    def step(self, gradients: Sequence[np.ndarray]) -> None:
        pace = (1 + math.cos(math.pi * self._done / self._steps)) / 2
        self._done += 1
        pace *= math.sqrt(1 - _SQUARE_MEMORY**self._done) / (1 - _MEAN_MEMORY**self._done)
        rates = (pace * self._rates).astype(np.float32)
        for parameter, gradient, (mean, square), rate in zip(
            self._parameters, gradients, self._moments, rates, strict=True
        ):
            _update(parameter, np.ascontiguousarray(gradient, np.float32).reshape(-1), mean, square, rate)


@kernel
def _update(
    parameter: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: np.float32
) -> None:
    for i in range(len(parameter)):
        mean[i] += np.float32(1 - _MEAN_MEMORY) * (gradient[i] - mean[i])
        square[i] += np.float32(1 - _SQUARE_MEMORY) * (gradient[i] * gradient[i] - square[i])
        parameter[i] -= rate * mean[i] / (np.sqrt(square[i]) + np.float32(1e-8))
