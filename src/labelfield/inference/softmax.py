"""Scores to probabilities along the last axis, fast on the short rows that label sets make."""

import numpy as np

from labelfield.runtime.compiled import kernel

# Lower scores would give denormal probabilities, on which arithmetic is many times slower.
_FLOOR = np.float32(-40)


def softmax(scores: np.ndarray) -> np.ndarray:
    """Probabilities in proportion to `exp(scores)`, as float32."""
    rows = _below_peak(np.ascontiguousarray(scores, np.float32).reshape(-1, scores.shape[-1]))
    np.exp(rows, out=rows)  # NumPy vectorises this; a kernel does not.
    _normalise(rows)
    return rows.reshape(scores.shape)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """The log of `softmax`, which is always finite."""
    return np.log(softmax(scores))


@kernel
def _below_peak(rows: np.ndarray) -> np.ndarray:
    shifted = np.empty_like(rows)
    for i in range(rows.shape[0]):
        peak = rows[i, 0]
        for k in range(1, rows.shape[1]):
            peak = max(peak, rows[i, k])
        for k in range(rows.shape[1]):
            shifted[i, k] = max(rows[i, k] - peak, _FLOOR)
    return shifted


@kernel
def _normalise(rows: np.ndarray) -> None:
    for i in range(rows.shape[0]):
        total = np.float32(0)
        for k in range(rows.shape[1]):
            total += rows[i, k]
        scale = np.float32(1) / total
        for k in range(rows.shape[1]):
            rows[i, k] *= scale


def tempered(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Probabilities raised to a power, and normalised again."""
    return softmax(np.float32(inverse_temperature) * np.log(probabilities + np.float32(1e-20)))
