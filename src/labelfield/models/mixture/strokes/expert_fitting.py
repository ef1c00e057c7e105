"""Fit each kind of expert. Every class weighs the same, as strokes say nothing of how common a class is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.models.mixture.strokes.constants import KERNEL_WIDTHS
from labelfield.models.mixture.strokes.experts import KernelExpert, LinearExpert, MlpExpert, gaussian_kernel
from labelfield.models.mixture.strokes.views import FILTER_VIEWS, TOKEN_VIEWS, Rows, side_by_side
from labelfield.runtime.tasks import map_tasks

_LANDMARKS, _LANDMARKS_A_CLASS = 256, 12
_RIDGE = 0.3
_SHRINKAGE = 0.06
_SHARE_OF_PAINTED_MEAN = 0.2
_NETWORK = MlpSettings(hidden=64, steps=400, rate=0.006, decay=0.01)


class Examples(NamedTuple):
    """Some superpixels with labels."""

    rows: Rows
    places: np.ndarray
    """(n, K): how much of a dab of each class each one stands for."""

    @property
    def balanced(self) -> np.ndarray:
        """(n, K): weights that sum to one for each class."""
        return self.places / np.maximum(self.places.sum(axis=0), np.float32(1e-9))


def fit_kernel_experts(painted: Examples, anywhere: Rows) -> tuple[KernelExpert, ...]:
    views = [view for view in KERNEL_WIDTHS if view in anywhere]
    return tuple(
        map_tasks(lambda view: fit_kernel_ridge(view, painted, anywhere, KERNEL_WIDTHS[view]), views)
    )


def fit_kernel_ridge(view: str, painted: Examples, anywhere: Rows, width: float) -> KernelExpert:
    """Kernel ridge regression of the labels, on a subset of regressors (Rasmussen and Williams, eq. 8.14).

    `width` is in units of the view's spread over the superpixels from `anywhere`.
    """
    rows, targets = painted.rows[view], painted.balanced * painted.places.sum(axis=0).mean()
    weights = targets.sum(axis=1, keepdims=True)
    landmarks, widths = rows[_landmarks(targets)], np.float32(width) * _spreads(view, anywhere)
    kernel = gaussian_kernel(rows, landmarks, widths).astype(np.float64)
    prior = gaussian_kernel(landmarks, landmarks, widths) + 1e-3 * np.eye(len(landmarks))
    coefficients = np.linalg.solve(
        kernel.T @ (weights * kernel) + _RIDGE * prior, kernel.T @ (targets - weights / targets.shape[1])
    )
    return KernelExpert(view, landmarks, widths, coefficients.astype(np.float32))


def fit_discriminant(view: str, painted: Examples, guessed: Examples) -> LinearExpert:
    """Shrunk linear discriminant analysis of `guessed` labels, with its means drawn towards the painted ones.

    The scores are scaled to a deviation of one, so that fixed weights suit any data.
    """
    centre, weights = guessed.rows[view].mean(axis=0), guessed.balanced
    rows, is_guessed = guessed.rows[view] - centre, weights.any(axis=0)
    means, scaled = weights.T @ rows, rows * np.sqrt(weights.sum(axis=1, keepdims=True))
    covariance = (scaled.T @ scaled - means.T @ means) / len(means)
    share = np.where(is_guessed, _SHARE_OF_PAINTED_MEAN, 1)[:, None]
    means = means + share * (painted.balanced.T @ (painted.rows[view] - centre) - means)

    ridge = np.diag(_SHRINKAGE / len(centre) ** 0.5 * _spreads(view, guessed.rows) ** 2)
    matrix = np.linalg.solve(covariance + ridge, means.T).astype(np.float32)
    offset = -0.5 * np.einsum("kd,dk->k", means, matrix).astype(np.float32)
    deviation = max(np.sqrt((rows @ matrix + offset).var(axis=1).mean()), np.float32(1e-6))
    return LinearExpert(view, matrix / deviation, (offset - centre @ matrix) / deviation)


def fit_network(painted: Examples, rng: np.random.Generator) -> MlpExpert:
    """An MLP of all the views at once, which takes many strokes to be of use."""
    tokens = sum(rows.shape[1] for view, rows in painted.rows.items() if view in TOKEN_VIEWS)
    settings = replace(_NETWORK.for_classes(painted.places.shape[1]), prescaled=tokens)
    return MlpExpert("all", fit_mlp(side_by_side(painted.rows), painted.balanced, settings, rng))


def _landmarks(weights: np.ndarray) -> np.ndarray:
    """Some rows of the `weights` (n, K), at even steps of their cumulative sum."""
    count = max(_LANDMARKS, _LANDMARKS_A_CLASS * weights.shape[1])
    total = np.cumsum(weights.sum(axis=1), dtype=np.float64)
    return np.unique(total.searchsorted((np.arange(count) + 0.5) / count * total[-1]))


def _spreads(view: str, anywhere: Rows) -> np.ndarray:
    """(D,): units in which a view's rows lie about one from their mean.

    Filters are of many kinds, so each has its own. Principal components keep their proportions.
    """
    variances = anywhere[view].var(axis=0)
    if view in FILTER_VIEWS:
        variances = np.maximum(variances, 0.01 * np.median(variances))
    else:
        variances[:] = variances.mean()
    return np.sqrt(len(variances) * variances + np.float32(1e-6))
