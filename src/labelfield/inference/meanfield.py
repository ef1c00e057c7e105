"""A few parallel mean-field steps, and derivatives through them (Domke, 2013).

q_i ∝ exp(unary_i + Σ_sets Σ_j (q_j · theta + potts_weight_ij · q_j)),   j over the nodes linked to i
"""

import numpy as np

from labelfield.inference.potentials import EdgeGradient, EdgeSet, Gradient, Potentials
from labelfield.inference.softmax import softmax
from labelfield.runtime.compiled import kernel
from labelfield.runtime.simd import LANES, add_scaled, padded

STEPS = 5


def mean_field(potentials: Potentials, steps: int = STEPS) -> np.ndarray:
    """Approximate marginals (N, L) after `steps` updates of every node."""
    return np.ascontiguousarray(unroll(potentials, steps)[-1][:, : potentials.unary.shape[1]])


def unroll(potentials: Potentials, steps: int = STEPS) -> list[np.ndarray]:
    """The marginals before the first step and after each one, padded to whole lanes."""
    unary = padded(potentials.unary)
    unary[:, potentials.unary.shape[1] :] = -np.inf
    history = [softmax(unary)]
    for _ in range(steps):
        history.append(softmax(_add_messages(unary.copy(), history[-1], potentials.edge_sets)))
    return history


def backpropagate(potentials: Potentials, history: list[np.ndarray], by_scores: np.ndarray) -> Gradient:
    """Carry a loss's derivatives by the last step's scores (N, L) back to the potentials."""
    labels = by_scores.shape[1]
    by_step = [padded(by_scores)]
    for marginals in history[-2::-1]:
        # Messages are linear in the marginals and symmetric, so they are their own transpose.
        by_marginals = _add_messages(np.zeros_like(marginals), by_step[-1], potentials.edge_sets)
        by_step.append(_through_softmax(marginals, by_marginals))
    senders, receivers = np.hstack(history[-2::-1]), np.hstack(by_step[:-1])
    width = history[0].shape[1]
    edge_sets = []
    for edges in potentials.edge_sets:
        heard = np.zeros_like(senders)
        _spread(edges.pairs, np.zeros_like(edges.potts_weight), senders, senders, heard)
        by_theta = (receivers.reshape(-1, width).T @ heard.reshape(-1, width))[:labels, :labels]
        edge_sets.append(
            EdgeGradient((by_theta + by_theta.T) / 2, _products(edges.pairs, senders, receivers))
        )
    return Gradient(sum(by_step[1:], by_step[0])[:, :labels], tuple(edge_sets))


def _add_messages(scores: np.ndarray, marginals: np.ndarray, edge_sets: tuple[EdgeSet, ...]) -> np.ndarray:
    for pairs, theta, potts_weight in edge_sets:
        _spread(pairs, potts_weight, marginals, marginals[:, : len(theta)] @ padded(theta), scores)
    return scores


@kernel
def _spread(
    pairs: np.ndarray, weights: np.ndarray, scaled: np.ndarray, plain: np.ndarray, out: np.ndarray
) -> None:
    """Along each edge, both ways, add the far end's `weight * scaled + plain` to `out`."""
    width = out.shape[1]
    for edge in range(len(pairs)):
        first, second, weight = pairs[edge, 0] * width, pairs[edge, 1] * width, weights[edge]
        for lane in range(0, width, LANES):
            add_scaled(out, first + lane, weight, scaled, plain, second + lane)
            add_scaled(out, second + lane, weight, scaled, plain, first + lane)


@kernel
def _through_softmax(marginals: np.ndarray, by_marginals: np.ndarray) -> np.ndarray:
    for i in range(len(marginals)):
        mean = np.float32(0)
        for k in range(marginals.shape[1]):
            mean += marginals[i, k] * by_marginals[i, k]
        for k in range(marginals.shape[1]):
            slope = marginals[i, k] * (by_marginals[i, k] - mean)
            by_marginals[i, k] = slope if abs(slope) > 1e-15 else 0  # Denormals are slow.
    return by_marginals


@kernel
def _products(pairs: np.ndarray, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    products = np.empty(len(pairs), np.float32)
    for edge in range(len(pairs)):
        i, j, total = np.uint32(pairs[edge, 0]), np.uint32(pairs[edge, 1]), np.float32(0)
        for k in range(senders.shape[1]):
            total += senders[i, k] * receivers[j, k] + senders[j, k] * receivers[i, k]
        products[edge] = total
    return products
