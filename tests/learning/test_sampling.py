import numpy as np
from sklearn.metrics import accuracy_score, jaccard_score

from labelfield.learning.metrics import Agreement, confusion
from labelfield.learning.sampling import cover_classes, sample_by_importance


def test_a_weighted_sample_estimates_totals():
    rng = np.random.default_rng(0)
    importance = rng.choice([0, 1, 50], 100_000, p=[0.3, 0.69, 0.01])
    chosen, multiples = sample_by_importance(importance, 5000, rng)
    assert len(chosen) < 5300
    for kind in (1, 50):
        np.testing.assert_allclose(
            multiples @ (importance[chosen] == kind), np.sum(importance == kind), rtol=0.07
        )


def test_a_small_budget_still_covers_a_rare_class():
    counts = np.zeros((200, 3))
    counts[:, 0], counts[137, 2] = 9, 1
    chosen = cover_classes(counts, np.ones(200), 4, np.random.default_rng(0))
    assert len(chosen) == 4
    assert 137 in chosen


def test_agreement_equals_scikit_learns():
    truth, found = np.random.default_rng(0).choice([0, 1, 3], (2, 500))
    agreement = Agreement(confusion(np.append(truth, 255), np.append(found, 0), 4))
    np.testing.assert_allclose(agreement.accuracy, accuracy_score(truth, found))
    np.testing.assert_allclose(agreement.miou, jaccard_score(truth, found, average="macro"))
