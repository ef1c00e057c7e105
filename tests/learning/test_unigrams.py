import numpy as np
import pytest

from labelfield.learning.unigrams import SMOOTHING, em_step, fit_unigrams


def test_planted_contexts_are_recovered_commonest_first():
    rng = np.random.default_rng(0)
    planted = np.array([[0.7, 0.3, 0, 0], [0.1, 0.3, 0.6, 0], [0.1, 0.1, 0.1, 0.7]])
    contexts = np.repeat([0, 1, 2], [30, 20, 10])
    fitted = fit_unigrams(rng.multinomial(3000, planted[contexts]), 3, rng)
    np.testing.assert_array_equal(fitted.responsibilities.argmax(axis=1), contexts)
    np.testing.assert_allclose(fitted.distributions, planted, atol=0.01)
    np.testing.assert_allclose(fitted.priors, [3 / 6, 2 / 6, 1 / 6], atol=0.01)
    assert fitted.distributions.min() > 0


@pytest.mark.parametrize("seed", range(5))
def test_em_never_lowers_the_penalised_likelihood(seed):
    rng = np.random.default_rng(seed)
    counts, responsibilities = rng.poisson(2, (25, 4)), rng.dirichlet(np.ones(3), 25)
    history = []
    for _ in range(40):
        (distributions, priors, responsibilities), objective = em_step(counts, responsibilities)
        likelihood = (distributions ** counts[:, None]).prod(axis=2) @ priors
        penalty = SMOOTHING * (np.log(distributions).sum() + np.log(priors).sum())
        assert objective == pytest.approx(np.log(likelihood).sum() + penalty)
        history.append(objective)
    assert np.diff(history).min() > -1e-9
    assert history[-1] > history[0]


@pytest.mark.parametrize("counts", [[[5, 1]], [[50, 10]] * 4, [[0, 0], [0, 0]]])
def test_contexts_without_images_are_dropped(counts):
    fitted = fit_unigrams(np.array(counts), 3, np.random.default_rng(0))
    np.testing.assert_allclose(fitted.responsibilities, np.ones((len(counts), 1)))
    assert fitted.distributions.sum() == pytest.approx(1)
