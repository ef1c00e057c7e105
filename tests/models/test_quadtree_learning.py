import numpy as np
import pytest

from labelfield.features.overview import overview
from labelfield.images.source import ArraySource
from labelfield.models.quadtree.external_scores import pool_external_scores
from labelfield.models.quadtree.field import unlearned_field
from labelfield.models.quadtree.hierarchy import build_hierarchy
from labelfield.models.quadtree.weights import Risk, Scored, WeightSettings
from labelfield.regions.quadtree import Quadtree


@pytest.mark.parametrize("anchored", [False, True])
def test_the_risk_has_the_slope_that_it_reports(anchored):
    rng, tree = np.random.default_rng(0), Quadtree(2, 2)
    present = rng.random((6, 5, 2)) < 0.3
    present[:, 0] = present.any(axis=1)
    field = unlearned_field(tree, build_hierarchy(["a", "b"]), 2)
    risk = Risk(field, Scored(rng.random((6, 5, 2, 2)), present), WeightSettings(anchored=anchored))
    weights, direction = rng.normal(size=(2, risk.dimension))

    value, slope = risk(weights)

    change = risk(weights + 1e-4 * direction)[0] - risk(weights - 1e-4 * direction)[0]
    assert slope @ direction == pytest.approx(change / 2e-4, rel=1e-3)
    for other in rng.normal(size=(20, risk.dimension)):
        assert risk(other)[0] >= max(value + slope @ (other - weights), 0) - 1e-5


def test_outside_scores_are_pooled_by_region():
    scores = np.zeros((128, 64, 2), np.float32)
    scores[:32, 48:, 1] = 0.8
    pooled = pool_external_scores(ArraySource(scores), Quadtree(2, 2))[..., 0]
    np.testing.assert_allclose(pooled, [[0.05, 0.8], [0, 0], [0.2, 0.8], [0, 0], [0, 0]], atol=1e-6)


def test_an_overview_by_tiles_is_the_mean_of_each_block(monkeypatch):
    monkeypatch.setattr("labelfield.features.overview._TILE_SIDE", 12)
    pixels = np.random.default_rng(0).random((24, 36, 5), np.float32)
    expected = pixels.reshape(6, 4, 12, 3, 5).mean(axis=(1, 3))
    np.testing.assert_allclose(overview(ArraySource(pixels), (6, 12), np.asarray), expected, atol=1e-6)
