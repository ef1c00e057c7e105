"""The bundle method for regularised risk minimisation (BMRM; Teo, Smola, Vishwanathan and Le, 2007).

    minimise J(w) = λ/2 · ‖w‖² + R(w)

The convex risk R is known only through an oracle. Each call gives a plane below R; minimising J with
the highest plane in R's place gives a lower bound on the optimum, and the next place to look.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labelfield.errors import InputError

Oracle = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Gives the risk at some weights, and a subgradient there."""

# Plain BMRM jumps to the planes' minimiser and zigzags. Going this share of the way from the best
# point keeps both bounds valid and needs several times fewer planes.
_STEP = 0.2
_PATIENCE = 20
"""Planes that have had no part in this many successive minimisers are dropped."""


@dataclass(frozen=True)
class Solution:
    """The best weights found, and the evidence of how good they are."""

    weights: np.ndarray
    upper_bounds: np.ndarray
    """The lowest J seen, after each call of the oracle."""
    lower_bounds: np.ndarray
    """A value that J cannot go below, after each call."""
    planes: np.ndarray
    """(M, dimension + 1) slopes and, last, offsets of planes below the risk."""

    @property
    def gap(self) -> float:
        """The duality gap: J at `weights` is at most this far above the optimum."""
        return float(self.upper_bounds[-1] - self.lower_bounds[-1])


def minimise_risk(
    oracle: Oracle,
    dimension: int,
    regularisation: float,
    *,
    tolerance: float = 1e-3,
    max_iter: int = 1000,
    start: Solution | None = None,
) -> Solution:
    """Minimise J until the gap is at most `tolerance` times |J|, or for `max_iter` calls of the oracle.

    `start` is a solution for the same risk at another λ, whose weights and planes are used again.
    """
    if regularisation <= 0 or max_iter < 1:
        raise InputError(f"regularisation and max_iter must be positive, got {regularisation}, {max_iter}")
    best = query = np.zeros(dimension) if start is None else start.weights
    planes = np.empty((0, dimension + 1)) if start is None else start.planes
    idle = np.zeros(len(planes), int)
    upper, lower, bounds = np.inf, -np.inf, []
    for _ in range(max_iter):
        risk, slope = oracle(query)
        if np.shape(slope) != (dimension,) or not np.isfinite(risk + np.sum(slope)):
            raise InputError(f"oracle: expected a finite risk and {dimension} finite derivatives")
        objective = float(regularisation / 2 * query @ query + risk)
        if objective < upper:
            upper, best = objective, query

        planes = np.vstack([planes, np.append(slope, risk - slope @ query)])
        shares = _solve_dual(planes[:, :-1], planes[:, -1], regularisation)
        mixed = shares @ planes
        minimiser = -mixed[:-1] / regularisation
        lower = max(lower, mixed[-1] - regularisation / 2 * minimiser @ minimiser)
        bounds.append((upper, lower))
        if upper - lower <= tolerance * abs(upper):
            break

        idle = np.where(shares > 0, 0, np.append(idle, 0) + 1)
        planes, idle = planes[idle < _PATIENCE], idle[idle < _PATIENCE]
        query = best + _STEP * (minimiser - best)
    upper_bounds, lower_bounds = np.transpose(bounds)
    return Solution(best, upper_bounds, lower_bounds, planes)


def _solve_dual(slopes: np.ndarray, offsets: np.ndarray, regularisation: float) -> np.ndarray:
    """Maximise α · offsets − ‖α · slopes‖² / 2λ over the simplex.

    Completing the square turns this into finding the point of a convex hull that is nearest to the
    origin, which non-negative least squares solves exactly (Lawson and Hanson, 1974).
    """
    from scipy.optimize import nnls

    gram = slopes @ slopes.T / regularisation
    # Planes may be linearly dependent. Any α on the simplex gives a true bound, so a ridge is safe.
    gram[np.diag_indices_from(gram)] += 1e-10 * gram.diagonal() + 1e-12
    factor = np.linalg.cholesky(gram)
    corners = factor.T - np.linalg.solve(factor, offsets - offsets.max())[:, None]
    corners /= np.linalg.norm(corners, axis=0).min()
    system = np.vstack([corners, np.ones(len(offsets))])
    shares, _ = nnls(system, np.append(np.zeros(len(offsets)), 1), maxiter=30 * len(offsets))
    return shares / shares.sum()
