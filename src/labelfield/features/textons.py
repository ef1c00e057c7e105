"""Textons (Malik et al., 2001): k-means clusters of the filter responses at a pixel."""

import numpy as np

_ROUNDS = 10


def fit_textons(responses: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` centres (count, D) for `responses` (D, n), by Lloyd's algorithm."""
    centres = responses.T[rng.integers(responses.shape[1], size=count)]
    for _ in range(_ROUNDS):
        members = np.eye(count, dtype=np.float32)[nearest_textons(responses, centres)]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, (responses @ members).T / np.maximum(sizes, 1), centres)
    return np.ascontiguousarray(centres)


def nearest_textons(responses: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The uint8 number of the centre that is nearest to each pixel of `responses` (D, ...)."""
    closeness = np.tensordot(responses, centres, (0, 1))
    closeness -= np.square(centres).sum(axis=1) / 2
    return closeness.argmax(axis=-1).astype(np.uint8)
