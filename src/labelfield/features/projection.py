"""Principal components, for colours and for tokens."""

from dataclasses import dataclass

import numpy as np

from labelfield.runtime.records import stored_as


@stored_as("projection")
@dataclass(frozen=True)
class Projection:
    """An affine map of the last axis."""

    matrix: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, width: int) -> Projection:
        """The first `width` principal components of (n, D) standardised samples, padded with zeros.

        They are half whitened: the first has unit variance, and the rest keep the square root of their share,
        so that faint components count for something but their noise does not swamp the others.
        """
        centre, spread = samples.mean(axis=0, dtype=np.float64), samples.std(axis=0, dtype=np.float64)
        scale = 1 / np.maximum(spread, max(0.05 * spread.max(), 1e-4))
        standard = ((samples - centre) * scale).astype(np.float32)
        variances, axes = principal_axes(standard, width)
        top = max(variances[0], 1e-2)
        axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1) / (top * variances.clip(1e-3 * top)) ** 0.25
        matrix = np.zeros((len(centre), width))
        matrix[:, : axes.shape[1]] = scale[:, None] * axes
        return cls(matrix.astype(np.float32), (-centre @ matrix).astype(np.float32))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(H, W, D) to (H, W, width)."""
        height, width, depth = values.shape
        rows = (values.reshape(-1, depth) @ self.matrix).reshape(height, -1)
        rows += np.tile(self.offset, width)
        return rows.reshape(height, width, -1)


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest `count` variances of centred samples (n, D), and their axes (D, count)."""
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(centred))
    return variances[::-1][:count], axes[:, ::-1][:, :count]
