import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from labelfield.features.fisher import fit_vocabulary
from labelfield.features.sift import dense_sift
from labelfield.regions.quadtree import Quadtree, holds


@pytest.fixture(scope="module")
def descriptors():
    return np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def vocabulary(descriptors):
    return fit_vocabulary(descriptors, dimensions=3, gaussians=4, seed=0)


def statistics_of(vocabulary, descriptors):
    patches = np.arange(len(descriptors))
    return vocabulary.statistics(vocabulary.assign(descriptors), patches, np.zeros_like(patches), 1)


def test_fisher_vectors_are_scaled_gradients_of_the_likelihood(vocabulary, descriptors):
    points = (descriptors[:40] - vocabulary.centre) @ vocabulary.axes
    parameters = np.stack([vocabulary.means, vocabulary.deviations], axis=1).astype(float)

    def likelihood(parameters):
        densities = norm.logpdf(points[:, None], parameters[:, 0], parameters[:, 1]).sum(axis=2)
        return logsumexp(densities + np.log(vocabulary.priors), axis=1).sum()

    nudges = 1e-5 * np.eye(parameters.size).reshape(-1, *parameters.shape)
    numerical = [(likelihood(parameters + nudge) - likelihood(parameters - nudge)) / 2e-5 for nudge in nudges]
    information = vocabulary.priors[:, None, None] * [[1], [2]] / vocabulary.deviations[:, None] ** 2

    found = vocabulary.gradients(statistics_of(vocabulary, descriptors[:40]))[0]
    np.testing.assert_allclose(found, numerical / np.sqrt(information).ravel(), atol=2e-3)


@pytest.mark.parametrize("tree", [Quadtree(4, 2), Quadtree(3, 3)])
def test_shared_statistics_equal_encoding_each_region_alone(vocabulary, descriptors, tree):
    rng, shape = np.random.default_rng(1), (90, 120)
    corners = rng.uniform(0, [80, 50], (300, 2))
    patches = np.hstack([corners, corners + rng.uniform(4, 40, (300, 1))])

    shared = vocabulary.encode_tree(vocabulary.assign(descriptors), tree.homes(patches, shape), tree.parents)

    for vector, region in zip(shared, tree.rectangles(shape), strict=True):
        alone = vocabulary.gradients(statistics_of(vocabulary, descriptors[holds(region, patches)]))[0]
        np.testing.assert_allclose(vector * np.abs(vector), alone / max(np.abs(alone).sum(), 1e-9), atol=1e-5)


@pytest.mark.parametrize("orientation", range(8))
def test_sift_puts_a_ramp_in_its_orientation_bin(orientation):
    y, x = np.indices((96, 96), np.float32) / 20
    angle = orientation * np.pi / 4
    descriptors, rectangles = dense_sift((x * np.cos(angle) + y * np.sin(angle)).astype(np.float32))

    assert (descriptors.reshape(-1, 16, 8).sum(axis=1).argmax(axis=1) == orientation).all()
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, atol=0.01)
    assert len(np.unique((rectangles[:, 2] - rectangles[:, 0]).round(3))) == 5


def test_sift_describes_the_place_that_it_names():
    grey = np.zeros((96, 128), np.float32)
    grey[10:14, 100:104] = 1
    descriptors, rectangles = dense_sift(grey)
    x0, y0, x1, y1 = rectangles.T
    distance = np.maximum.reduce([x0 - 102, 102 - x1, y0 - 12, 12 - y1]) / (x1 - x0)
    assert descriptors[distance < 0].any(axis=1).all()
    assert not descriptors[distance > 0.5].any()
