import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC

from labelfield.errors import InputError
from labelfield.learning.bundle import minimise_risk

INPUTS, TARGETS = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
TRUTH = np.eye(3)[TARGETS]


def multiclass_hinge(weights):
    scores = INPUTS @ weights.reshape(3, -1).T + 1 - TRUTH
    difference = np.eye(3)[scores.argmax(axis=1)] - TRUTH
    return (difference * scores).sum() / len(INPUTS), (difference.T @ INPUTS).ravel() / len(INPUTS)


@pytest.mark.parametrize("regularisation", [1, 0.01])
def test_matches_the_crammer_singer_svm(regularisation):
    cost = 1 / (regularisation * len(INPUTS))
    svm = LinearSVC(C=cost, multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0)
    expected = svm.fit(INPUTS, TARGETS).coef_.ravel()
    optimum = regularisation / 2 * expected @ expected + multiclass_hinge(expected)[0]

    solution = minimise_risk(multiclass_hinge, 18, regularisation, tolerance=1e-7)

    assert solution.gap < 1e-7
    np.testing.assert_allclose(solution.weights, expected, atol=3e-3)
    assert solution.lower_bounds.max() <= optimum + 1e-12
    assert solution.upper_bounds[-1] == pytest.approx(optimum, abs=1e-6)


def test_a_warm_start_reaches_the_same_optimum_sooner():
    cold = minimise_risk(multiclass_hinge, 18, 0.01, tolerance=1e-4)
    nearby = minimise_risk(multiclass_hinge, 18, 0.02, tolerance=1e-4)
    warm = minimise_risk(multiclass_hinge, 18, 0.01, tolerance=1e-4, start=nearby)
    assert warm.upper_bounds[-1] == pytest.approx(cold.upper_bounds[-1], rel=1e-4)
    assert len(warm.upper_bounds) < len(cold.upper_bounds)


def test_a_flat_risk_stops_at_once():
    solution = minimise_risk(lambda weights: (0.0, np.zeros(2)), 2, 1)
    assert (solution.gap, len(solution.upper_bounds), solution.weights.tolist()) == (0, 1, [0, 0])


@pytest.mark.parametrize("answer", [(np.nan, np.zeros(2)), (1.0, np.zeros(3))])
def test_a_faulty_oracle_is_named(answer):
    with pytest.raises(InputError, match="oracle"):
        minimise_risk(lambda weights: answer, 2, 1)
