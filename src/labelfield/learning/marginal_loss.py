"""Train a CRF for the marginals that it will really give: a loss through unrolled mean field."""

import numpy as np

from labelfield.inference.meanfield import backpropagate, unroll
from labelfield.inference.potentials import Gradient, Potentials


def marginal_loss(
    potentials: Potentials, targets: np.ndarray, rng: np.random.Generator
) -> tuple[float, Gradient]:
    """The cross entropy from `targets` (N, L) to the marginals. A node with no target is hidden."""
    history = unroll(potentials)
    marginals = history[-1][:, : targets.shape[1]]
    by_scores = marginals * targets.sum(axis=1, keepdims=True) - targets
    return -float(np.vdot(targets, np.log(marginals))), backpropagate(potentials, history, by_scores)
