"""Loopy belief propagation: marginals, the expectations that learning needs, and the Bethe log Z.

All are exact on trees, given as many sweeps as the longest path has edges.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from labelfield.errors import InputError
from labelfield.inference.messages import Factors, pass_messages
from labelfield.inference.potentials import EdgeGradient, EdgeSet, Gradient, Potentials

SWEEPS, TOLERANCE = 30, 1e-4


class Expectations(NamedTuple):
    log_partition: float
    statistics: Gradient
    """The derivatives of log Z: the marginals and, for each edge set, the pair marginals summed over
    its edges (made symmetric) and each edge's probability of equal labels."""


def loopy_marginals(
    log_unary: ArrayLike,
    edges: ArrayLike,
    theta: ArrayLike,
    boundary: ArrayLike,
    max_iter: int = SWEEPS,
    tol: float = TOLERANCE,
) -> np.ndarray:
    """Approximate the marginals of the random field of He et al. (2006) by sum-product message passing.

        P(l) ∝ Π_i exp(log_unary[i, l_i]) · Π_(i,j) Ψ_ij(l_i, l_j)
        Ψ_ij(k, k') = exp(theta[k, k']) · (1 − boundary_ij if k = k' else boundary_ij)      (eq. 5)

    Args:
        log_unary: (N, L) scores; −inf rules a label out.
        edges: (E, 2) node numbers, each edge once.
        theta: (L, L) label compatibilities.
        boundary: (E,) probabilities that each edge crosses a boundary.
        max_iter: the most sweeps, each of which updates every message.
        tol: stop once no message changes by this fraction of itself; 0 runs every sweep.

    Returns:
        (N, L) float32 probabilities.
    """
    log_unary, theta, boundary = (np.asarray(part, np.float64) for part in (log_unary, theta, boundary))
    edges = np.asarray(edges) if np.size(edges) else np.empty((0, 2), np.int32)
    _check(log_unary, edges, theta, boundary)
    if not (max_iter >= 0 and tol >= 0):
        raise InputError(f"max_iter and tol cannot be negative, but are {max_iter} and {tol}")
    with np.errstate(divide="ignore"):
        potts_weight = np.log((1 - boundary) / boundary)
    return belief_propagation(Potentials(log_unary, (EdgeSet(edges, theta, potts_weight),)), max_iter, tol)


def belief_propagation(potentials: Potentials, sweeps: int = SWEEPS, tol: float = TOLERANCE) -> np.ndarray:
    """(N, L) float32 marginals."""
    return pass_messages(potentials, sweeps, tol).marginals.astype(np.float32, copy=False)


def expectations(potentials: Potentials, sweeps: int = SWEEPS, tol: float = TOLERANCE) -> Expectations:
    """The Bethe approximation of log Z, and its derivatives.

    With beliefs b and messages m, log Z = Σ_i log Z_i + Σ_ij log Z_ij, where Z_i normalises b_i and
    Z_ij normalises the pair belief Ψ_ij · (b_i / m_ji) · (b_j / m_ij).
    """
    marginals, arriving, places, factors = pass_messages(potentials, sweeps, tol)
    marginals = marginals.astype(np.float64)
    # Z_i is the ratio of unnormalised to normalised belief at any label; the likeliest is the most precise.
    nodes, best = np.arange(len(marginals)), marginals.argmax(axis=1)
    log_partition = (potentials.unary[nodes, best] - np.log(marginals[nodes, best])).sum()
    statistics, first = [], 0
    for edges, factor in zip(potentials.edge_sets, factors, strict=False):
        ends, columns = edges.pairs.T, places[first : first + len(edges.pairs)].T
        first += len(edges.pairs)
        cavities = marginals.T.take(ends, axis=1) / arriving.take(columns, axis=1)
        log_pairs, pair_statistics = _pair_beliefs(cavities[:, 0], cavities[:, 1], factor)
        log_partition += log_pairs + np.log(arriving[best[ends], columns], dtype=np.float64).sum()
        statistics.append(pair_statistics)
    return Expectations(float(log_partition), Gradient(marginals.astype(np.float32), tuple(statistics)))


def _pair_beliefs(left: np.ndarray, right: np.ndarray, factor: Factors) -> tuple[float, EdgeGradient]:
    """Σ log Z_ij and the statistics of one edge set, from the (L, E) cavities at its two ends."""
    least = 1e-280 * left.sum(axis=0) * right.sum(axis=0)  # Keeps contradictory certainties finite.
    equal = factor.diagonal[:, None] * factor.same * left * right
    left = left * factor.differ
    agreement = equal.sum(axis=0)
    totals = agreement + (left * (factor.off_diagonal @ right)).sum(axis=0) + least
    table = factor.off_diagonal * ((left / totals) @ right.T) + np.diag((equal / totals).sum(axis=1))
    statistics = EdgeGradient(
        ((table + table.T) / 2).astype(np.float32), (agreement / totals).astype(np.float32)
    )
    return (np.log(totals) + factor.log_scale).sum(), statistics


def _check(log_unary: np.ndarray, edges: np.ndarray, theta: np.ndarray, boundary: np.ndarray) -> None:
    if log_unary.ndim != 2 or log_unary.shape[1] == 0:
        raise InputError(f"log_unary must be nodes x labels, but has shape {log_unary.shape}")
    nodes, labels = log_unary.shape
    if not np.isfinite(log_unary).all() and not np.isfinite(log_unary.max(axis=1)).all():
        raise InputError("log_unary has a NaN, +inf or a node with no possible label")
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
        raise InputError(f"edges must be pairs of integers, but is {edges.dtype} of shape {edges.shape}")
    if len(edges) and (edges.min() < 0 or edges.max() >= nodes):
        raise InputError(f"edges must name nodes 0 to {nodes - 1}, but names {edges.min()} to {edges.max()}")
    if (edges[:, 0] == edges[:, 1]).any():
        raise InputError("edges joins a node to itself")
    if theta.shape != (labels, labels) or not np.isfinite(theta).all():
        raise InputError(f"theta must be {labels} x {labels} finite numbers, but has shape {theta.shape}")
    if boundary.shape != (len(edges),) or not ((boundary >= 0) & (boundary <= 1)).all():
        raise InputError(f"boundary must be one probability from 0 to 1 for each of the {len(edges)} edges")
