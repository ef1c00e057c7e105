"""Small classifiers that each read one view, and their product (Hinton, 2002).

A few dabs can be told apart by any one scale, so one classifier of all features would lean on whichever
happens to do it best. In a product, a class must look right at every scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from labelfield.inference.softmax import log_softmax
from labelfield.learning.mlp import Mlp
from labelfield.models.mixture.crf.model import Field
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.models.mixture.strokes.views import Views
from labelfield.models.mixture.unary.model import SCORE_FLOOR
from labelfield.runtime.records import stored_as

_CHUNK = 1024
"""The distances of this many rows to the landmarks stay in the processor's cache."""
_LEAST_EXPONENT = -40
"""Lower ones would lead to denormals, which are slow."""
_IMPOSSIBLE = -1e4


@stored_as("linear_expert")
@dataclass(frozen=True)
class LinearExpert:
    view: str
    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix + self.offset


@stored_as("kernel_expert")
@dataclass(frozen=True)
class KernelExpert:
    """Σ_m coefficients[m] · exp(−d²_m), where d_m is the distance to landmark m in units of `widths`."""

    view: str
    landmarks: np.ndarray
    """(M, D)."""
    widths: np.ndarray
    """(D,)."""
    coefficients: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, range(_CHUNK, len(rows), _CHUNK))
        return np.vstack(
            [gaussian_kernel(part, self.landmarks, self.widths) @ self.coefficients for part in parts]
        )


@stored_as("mlp_expert")
@dataclass(frozen=True)
class MlpExpert:
    view: str
    mlp: Mlp

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.mlp.logits(rows)


Expert = LinearExpert | KernelExpert | MlpExpert
"""Gives float32 scores (n, K) for the K painted classes, from its view's features (n, D)."""


@stored_as("product_of_experts")
@dataclass(frozen=True)
class ProductOfExperts:
    """The unary of a model that learned from strokes: bias + Σ_e weights[e] · experts[e]."""

    experts: tuple[Expert, ...]
    weights: tuple[float, ...]
    bias: np.ndarray
    """(K,): for the painted classes."""
    painted: np.ndarray
    """(L,): which classes were painted. The others are never predicted."""
    frequencies: np.ndarray
    """(1, L): the share of the training images that each class seems to cover."""
    score_floor: float = SCORE_FLOOR

    def apply(self, graph: SuperpixelGraph, external_scores: Sequence[np.ndarray]) -> Field:
        scores = np.full((len(graph.descriptors), len(self.painted)), _IMPOSSIBLE, np.float32)
        scores[:, self.painted] = self.scores(Views.of(graph))
        return Field(np.ones(1, np.float32), log_softmax(scores)[None, None], graph.edges)

    def scores(self, views: Views, known: Sequence[np.ndarray] = ()) -> np.ndarray:
        """(N, K): for the painted classes. The first experts' own scores may be `known` already."""
        found = chain(known, (views.scored(one.view, one) for one in self.experts[len(known) :]))
        return sum(
            (np.float32(weight) * one for weight, one in zip(self.weights, found, strict=True)), self.bias
        )


def gaussian_kernel(rows: np.ndarray, landmarks: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """(n, M): exp(−d²) between each row and each landmark."""
    centre = landmarks.mean(axis=0)  # Far from the origin, float32 would lose the distances.
    rows, landmarks = (rows - centre) / widths, (landmarks - centre) / widths
    exponents = rows @ (2 * landmarks.T)
    exponents -= np.einsum("nd,nd->n", rows, rows)[:, None]
    exponents -= np.einsum("md,md->m", landmarks, landmarks)
    return np.exp(np.maximum(exponents, _LEAST_EXPONENT, out=exponents), out=exponents)
