from copy import deepcopy

import numpy as np
from enumeration import exact_marginals

from labelfield.inference.potentials import EdgeSet, Potentials
from labelfield.learning.marginal_loss import marginal_loss
from labelfield.models.mixture.crf.model import Crf, Field
from labelfield.models.mixture.crf.potts import BoundaryPotts, KernelPotts
from labelfield.regions.links import Edges

CHAIN = np.array([[0, 1], [1, 2], [2, 3], [1, 4]], np.int32)


def normal(rng, *shape):
    return 0.5 * rng.standard_normal(shape, np.float32)


def random_mixture(rng, inference, term):
    """Two contexts, two sources of scores and three labels, on a tree."""
    half = normal(rng, 2, 1, 3, 3)
    weights = normal(rng, 2, 3), 1 + normal(rng, 2, 2), normal(rng, 2), normal(rng, 2, 3)
    field = Field(np.float32([0.3, 0.7]), normal(rng, 2, 2, 5, 3), (Edges(CHAIN, normal(rng, 3, 4)),))
    return Crf(inference, *weights, half + half.swapaxes(2, 3), (term,)), field


def test_the_mixture_equals_enumeration_of_equation_7():
    crf, field = random_mixture(np.random.default_rng(0), "belief_propagation", BoundaryPotts(2))
    expected = 0
    for c, weight in enumerate(field.gate):
        unary = sum(alpha * scores for alpha, scores in zip(crf.alpha[c], field.log_scores[c], strict=True))
        unary = unary + crf.beta[c] * crf.log_frequencies[c] + crf.bias[c]
        edges = EdgeSet(CHAIN, crf.theta[c, 0], 2 * field.edges[0].cues[0])
        expected += weight * exact_marginals(Potentials(unary, (edges,)))
    np.testing.assert_allclose(crf.apply(field), expected, atol=1e-4)


def test_every_parameters_gradient_equals_finite_differences():
    rng = np.random.default_rng(1)
    kernels = KernelPotts(normal(rng, 2) - 1, normal(rng, 2, 3), normal(rng, 3))
    crf, field = random_mixture(rng, "mean_field", kernels)
    targets = rng.random((5, 3), np.float32)

    def loss(index, change):
        moved = deepcopy(crf)
        moved.parameters[index] += change
        return moved.gradients(field, targets, marginal_loss, rng)[0]

    for index, gradient in enumerate(crf.gradients(field, targets, marginal_loss, rng)[1]):
        direction = normal(rng, *gradient.shape)
        if gradient.ndim == 4:
            direction += direction.swapaxes(2, 3).copy()
        slope = (loss(index, direction / 100) - loss(index, -direction / 100)) * 50
        np.testing.assert_allclose(slope, np.sum(gradient * direction), rtol=0.02, atol=1e-3)
