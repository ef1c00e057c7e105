import numpy as np
from sklearn.linear_model import LogisticRegression

from labelfield.learning.logistic import fit_sparse_logistic


def test_each_class_and_subset_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = rng.normal(1, 1, (200, 8)).astype(np.float32)
    targets = inputs[:, :2] + rng.normal(size=(200, 2)) > [1, 2.5]
    subsets = np.stack([np.ones(200, bool), np.arange(200) % 3 > 0])

    for model, rows in zip(fit_sparse_logistic(inputs, targets, subsets, 0.02, 500), subsets, strict=True):
        assert (model.weights == 0).any()
        for label in range(2):
            peer = LogisticRegression(alpha=0.02 * rows.sum(), l1_ratio=1, solver="saga", tol=1e-6)
            peer.set_params(max_iter=5000, random_state=0).fit(inputs[rows], targets[rows, label])
            np.testing.assert_allclose(model.weights[:, label], peer.coef_[0], atol=2e-3)
            np.testing.assert_allclose(model.bias[label], peer.intercept_[0], atol=5e-3)


def test_a_class_without_examples_stays_improbable():
    inputs = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    (model,) = fit_sparse_logistic(inputs, np.zeros((20, 1), bool), np.ones((1, 20), bool), 0.01)
    assert model.probabilities(inputs).max() < 1e-3
