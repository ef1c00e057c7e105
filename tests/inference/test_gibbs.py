import numpy as np
from enumeration import all_scores, random_field
from scipy.special import softmax

from labelfield.inference.gibbs import gibbs_sample


def test_draws_follow_the_exact_distribution_given_the_held_nodes():
    rng = np.random.default_rng(0)
    field = random_field(rng, [(0, 1), (1, 2), (2, 0), (2, 3), (3, 0)], 4, 3, sets=2, scale=0.8)
    labellings, scores = all_scores(field)
    exact = softmax(np.where(labellings[:, 2] == 1, scores, -np.inf))

    labels, seen = np.array([0, 0, 1, 0]), np.zeros((3,) * 4)
    for _ in range(5000):
        labels = gibbs_sample(field, labels, np.array([0, 1, 3]), 1, rng)
        seen[tuple(labels)] += 1 / 5000
    np.testing.assert_allclose(seen.ravel(), exact, atol=0.02)
