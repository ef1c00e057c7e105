"""The log potentials of one conditional random field.

    log P(l) = Σ_i unary[i, l_i] + Σ_sets Σ_(i,j) (theta[l_i, l_j] + potts_weight_ij · [l_i = l_j]) − log Z

Eq. 5 of He et al. (2006) is one such set, with the log odds against a boundary as the Potts weight.
"""

from typing import NamedTuple

import numpy as np


class EdgeSet(NamedTuple):
    """Edges that share one compatibility matrix."""

    pairs: np.ndarray
    """(E, 2) int32: each edge once."""
    theta: np.ndarray
    """(L, L) float32, symmetric."""
    potts_weight: np.ndarray
    """(E,) float32: the bonus for equal labels at the two ends."""


class Potentials(NamedTuple):
    unary: np.ndarray
    """(N, L) float32."""
    edge_sets: tuple[EdgeSet, ...]


class EdgeGradient(NamedTuple):
    """Derivatives of a loss by an edge set's `theta` (symmetric) and `potts_weight`."""

    theta: np.ndarray
    potts_weight: np.ndarray


class Gradient(NamedTuple):
    """Derivatives of a loss by every entry of some `Potentials`."""

    unary: np.ndarray
    edge_sets: tuple[EdgeGradient, ...]
