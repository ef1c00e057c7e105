"""Temperature scaling of the marginals. Mean field is too sure of itself."""

from collections.abc import Sequence

import numpy as np

from labelfield.inference.softmax import tempered
from labelfield.models.mixture.held_out import HeldOut

_MOST_PIXELS = 20_000
_CANDIDATES = np.geomspace(0.125, 2, 17).tolist()


def fit_inverse_temperature(held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray]) -> float:
    """The power of the marginals that makes held-out labels likeliest."""
    step, parts = 1 + sum(len(patch.pixels.labels) for patch in held_out) // _MOST_PIXELS, []
    for patch, found in zip(held_out, marginals, strict=True):
        pixels = patch.pixels
        some = np.flatnonzero(patch.unseen[pixels.nodes, pixels.labels])[::step]
        parts.append((found[pixels.nodes[some]], pixels.labels[some], pixels.weights[some]))
    found, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    if len(np.unique(labels)) < 2:
        return 1.0
    return max(
        _CANDIDATES,
        key=lambda power: weights @ np.log(tempered(found, power)[np.arange(len(labels)), labels]),
    )
