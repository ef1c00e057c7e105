"""Cross entropy plus the soft Dice loss (Milletari, Navab and Ahmadi, 2016), pooled over a batch.

loss = −Σ_il t_il · log p_il / Σ_il t_il − mean_l (2 · Σ_i t_il · p_il + 1) / (Σ_i (t_il + w_i · p_il) + 1)

The targets t are one-hot, times the pixel's weight w, which is zero where it is unlabelled.
"""

from collections.abc import Sequence

import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.runtime.compiled import kernel


def dice_gradients(
    scores: Sequence[np.ndarray], masks: Sequence[np.ndarray], weights: Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """Derivatives by the `scores`, each (H, W, L), given uint8 `masks` and perhaps `weights`, each (H, W)."""
    probabilities, labels = softmax(np.asarray(scores)), np.ravel(masks)
    flat_weights = np.ones(len(labels), np.float32) if weights is None else np.ravel(weights)
    return _gradients(probabilities.reshape(len(labels), -1), labels, flat_weights).reshape(
        probabilities.shape
    )


@kernel
def _gradients(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    count = probabilities.shape[1]
    overlaps, sizes, total = np.ones(count), np.ones(count), 1e-9
    for i in np.flatnonzero(labels < count):
        total += weights[i]
        overlaps[labels[i]] += 2 * weights[i] * probabilities[i, labels[i]]
        sizes[labels[i]] += weights[i]
        for k in range(count):
            sizes[k] += weights[i] * probabilities[i, k]
    by_any, by_own = overlaps / sizes**2 / count, -2 / sizes / count
    gradients = np.zeros_like(probabilities)
    for i in np.flatnonzero(labels < count):
        own, row = labels[i], probabilities[i]
        mean = by_own[own] * row[own]
        for k in range(count):
            mean += by_any[k] * row[k]
        for k in range(count):
            gradients[i, k] = weights[i] * row[k] * (1 / total + by_any[k] - mean)
        gradients[i, own] += weights[i] * (by_own[own] * row[own] - 1 / total)
    return gradients
