"""Train a CRF for the marginals that it will really give: a loss through unrolled mean field."""

import numpy as np

from labelfield.inference.meanfield import backpropagate, unroll
from labelfield.inference.potentials import Gradient, Potentials


def marginal_loss(
    potentials: Potentials, targets: np.ndarray, rng: np.random.Generator
) -> tuple[float, Gradient]:
    """How far the marginals q are from `targets` (N, L). A node with no target is hidden.

    The loss is 2 · (1 − √q), which unlike −log q is bounded (Zhang and Sabuncu, 2018): a region that no
    smoothing could mend must not frighten the CRF out of smoothing the rest.
    """
    history = unroll(potentials)
    marginals = history[-1][:, : targets.shape[1]]
    pulls = targets * np.sqrt(marginals)
    by_scores = marginals * pulls.sum(axis=1, keepdims=True) - pulls
    return 2 * float((targets - pulls).sum(dtype=np.float64)), backpropagate(potentials, history, by_scores)
