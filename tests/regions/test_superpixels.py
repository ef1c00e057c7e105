import itertools

import numpy as np
import pytest
from scenes import scene
from scipy import ndimage

from labelfield.regions.links import NEIGHBOURS, RINGS, link
from labelfield.regions.pooling import centroids, count_labels, pool, sample
from labelfield.regions.slic import grid_shape, slic
from labelfield.runtime.simd import padded


def test_superpixels_follow_outlines_better_than_their_grid():
    image, mask = scene(0, noise=3)
    grid = grid_shape(mask.shape, 6)
    y, x = np.indices(mask.shape)
    cells = (y * grid[0] // len(y) * grid[1] + x * grid[1] // y.shape[1]).astype(np.int32)

    def strays(superpixels):
        return mask.size - count_labels(mask, superpixels, np.prod(grid), 3).max(axis=1).sum()

    assert strays(slic(image / np.float32(255), 6, 0.05)) < strays(cells) / 4


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 2)])
def test_slivers_get_valid_numbers(shape):
    superpixels = slic(np.zeros((*shape, 3), np.float32), 4)
    assert 0 <= superpixels.min() <= superpixels.max() < np.prod(grid_shape(shape, 4))


def test_pooling_equals_scipys():
    rng = np.random.default_rng(0)
    values, superpixels = rng.random((9, 14, 1), np.float32), rng.integers(5, size=(9, 14), dtype=np.int32)
    means = ndimage.mean(values[..., 0], superpixels, range(5))
    np.testing.assert_allclose(pool(values, superpixels, 6)[:, 0], [*means, 0], rtol=1e-5)
    middles = np.array(ndimage.center_of_mass(np.ones((9, 14)), superpixels, range(5)))
    np.testing.assert_allclose(centroids(superpixels, 5)[0], (middles + 0.5) / (9, 14), rtol=1e-5)


def test_sampling_equals_scipys():
    rng = np.random.default_rng(0)
    maps, places = [rng.random((*shape, 1), np.float32) for shape in ((5, 8), (1, 3))], rng.random((50, 2))
    expected = [
        ndimage.map_coordinates(one[..., 0], (places * one.shape[:2] - 0.5).T, order=1, mode="nearest")
        for one in maps
    ]
    np.testing.assert_allclose(sample(maps, places.astype(np.float32)).T, expected, atol=1e-5)
    widened = sample(maps, places.astype(np.float32), beside=places)
    np.testing.assert_allclose(widened.T, [*expected, *places.T], atol=1e-5)


@pytest.mark.parametrize("grid", [(1, 1), (3, 2), (12, 21)])
@pytest.mark.parametrize("offsets", [NEIGHBOURS, RINGS])
def test_links_join_each_pair_at_the_offsets_once(grid, offsets):
    embedding = np.random.default_rng(0).random((np.prod(grid), 11), np.float32)
    pairs, cues = link(grid, offsets, [padded(embedding)])
    expected = [
        [i, j]
        for (i, a), (j, b) in itertools.combinations(enumerate(np.ndindex(grid)), 2)
        if (b[0] - a[0], b[1] - a[1]) in offsets
    ]
    assert sorted(pairs.tolist()) == expected
    np.testing.assert_allclose(cues[2], np.linalg.norm(np.subtract(*embedding[pairs.T]), axis=1), rtol=1e-5)
