"""Fisher vectors: the gradient of a Gaussian mixture's log likelihood of a set of descriptors.

With posteriors γ and z = (x − μ_g) / σ_g, Gaussian g contributes (Perronnin and Dance, 2007)

    Σ γ_g z / √π_g  for its mean,    Σ γ_g (z² − 1) / √(2 π_g)  for its deviation.

Both are linear in the statistics Σ γ_g · (1, x, x²), which add over patches. So each patch is
visited once, however many nested regions it belongs to.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labelfield.features.projection import principal_axes
from labelfield.inference.softmax import softmax
from labelfield.runtime.compiled import kernel
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import workers

_NEGLIGIBLE = 1e-6
"""Posteriors below this are left out of the statistics. Most are."""


class Assigned(NamedTuple):
    """Descriptors as a vocabulary sees them."""

    powers: np.ndarray
    """(P, 2D + 1): x, x² and 1, after projection."""
    posteriors: np.ndarray
    """(P, G)."""


@stored_as("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """Principal axes, and a mixture of G Gaussians with diagonal covariance in their D dimensions."""

    centre: np.ndarray
    axes: np.ndarray
    priors: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @cached_property
    def _log_joint(self) -> np.ndarray:
        """(2D + 1, G): takes `powers` to log π_g N(x; μ_g, σ_g), up to a constant."""
        precisions = self.deviations**-2
        constant = np.log(self.priors) - (np.log(self.deviations) + self.means**2 * precisions / 2).sum(1)
        return np.column_stack([self.means * precisions, -precisions / 2, constant]).T.astype(np.float32)

    def assign(self, descriptors: np.ndarray) -> Assigned:
        projected = descriptors @ self.axes - self.centre @ self.axes
        powers = np.hstack([projected, np.square(projected), np.ones((len(projected), 1), np.float32)])
        return Assigned(powers, softmax(powers @ self._log_joint))

    def statistics(self, assigned: Assigned, patches: np.ndarray, sets: np.ndarray, count: int) -> np.ndarray:
        """(count, G, 2D + 1) the statistics of some sets of patches: `patches[i]` is in `sets[i]`."""
        return _accumulate(*assigned, np.ascontiguousarray(patches), np.ascontiguousarray(sets), count)

    def gradients(self, statistics: np.ndarray) -> np.ndarray:
        """(count, 2GD) Fisher vectors, before normalisation: Gaussian by Gaussian, mean then deviation."""
        gradients = _gradients(statistics, self.priors**-0.5, self.means, 1 / self.deviations)
        return gradients.reshape(len(statistics), -1)

    def encode(self, statistics: np.ndarray) -> np.ndarray:
        """Fisher vectors after a signed square root, at unit length. An empty set gives zeros."""
        vectors = self.gradients(statistics)
        _normalise(vectors)
        return vectors

    def encode_tree(self, assigned: Assigned, homes: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Encode each node of a tree, where a patch belongs to its node in `homes` and to all above it."""
        order = np.argsort(homes, kind="stable")  # One node's sums then stay in the processor's cache.
        statistics = self.statistics(assigned, order, homes[order], len(parents))
        for node in range(len(parents) - 1, 0, -1):
            statistics[parents[node]] += statistics[node]
        return self.encode(statistics)


def fit_vocabulary(descriptors: np.ndarray, dimensions: int, gaussians: int, seed: int) -> Vocabulary:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    centre = descriptors.mean(axis=0)
    axes = principal_axes(descriptors - centre, dimensions)[1].astype(np.float32)
    mixture = GaussianMixture(
        gaussians, covariance_type="diag", reg_covar=1e-4, max_iter=30, random_state=seed
    )
    # A rough fit serves as well as a converged one.
    with workers(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit((descriptors - centre) @ axes)
    fitted = np.maximum(mixture.weights_, 1e-6), mixture.means_, np.sqrt(mixture.covariances_)
    return Vocabulary(centre, axes, *(np.ascontiguousarray(array, np.float32) for array in fitted))


@kernel
def _accumulate(
    powers: np.ndarray, posteriors: np.ndarray, patches: np.ndarray, sets: np.ndarray, count: int
) -> np.ndarray:
    statistics = np.zeros((count, posteriors.shape[1], powers.shape[1]), np.float32)
    for i in range(len(patches)):
        patch, target = patches[i], sets[i]
        for g in range(posteriors.shape[1]):
            posterior = posteriors[patch, g]
            if posterior > _NEGLIGIBLE:
                for d in range(powers.shape[1]):
                    statistics[target, g, d] += posterior * powers[patch, d]
    return statistics


@kernel
def _gradients(
    statistics: np.ndarray, scales: np.ndarray, means: np.ndarray, inverse_deviations: np.ndarray
) -> np.ndarray:
    gaussians, dimensions = means.shape
    gradients = np.empty((len(statistics), gaussians, 2, dimensions), np.float32)
    for s in range(len(statistics)):
        for g in range(gaussians):
            sums, squares, mass = statistics[s, g], statistics[s, g, dimensions:], statistics[s, g, -1]
            for d in range(dimensions):
                mean, inverse = means[g, d], inverse_deviations[g, d]
                first = sums[d] - mean * mass
                second = (squares[d] - mean * (sums[d] + first)) * inverse * inverse - mass
                gradients[s, g, 0, d] = first * inverse * scales[g]
                gradients[s, g, 1, d] = second * scales[g] * np.float32(0.5**0.5)
    return gradients


@kernel
def _normalise(vectors: np.ndarray) -> None:
    for s in range(vectors.shape[0]):
        total = np.float32(1e-20)
        for d in range(vectors.shape[1]):
            total += abs(vectors[s, d])
        scale = np.float32(1) / total
        for d in range(vectors.shape[1]):
            vectors[s, d] = np.copysign(np.sqrt(abs(vectors[s, d]) * scale), vectors[s, d])
