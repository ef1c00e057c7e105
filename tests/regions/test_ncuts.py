import itertools

import numpy as np
import pytest

from labelfield.regions.banded import factorise, solve
from labelfield.regions.graph import adjacency
from labelfield.regions.ncuts import cut_graph, merge_small, normalised_cuts
from labelfield.regions.segments import connected_segments

GRID = adjacency(np.arange(12).reshape(3, 4)).pairs


def test_banded_solve_equals_the_dense_one():
    rng = np.random.default_rng(0)
    entries, right = rng.uniform(-1, 1, len(GRID)), rng.normal(size=12)
    dense = 5 * np.eye(12)
    dense[GRID[:, 0], GRID[:, 1]] = dense[GRID[:, 1], GRID[:, 0]] = entries
    np.testing.assert_allclose(
        solve(factorise(np.full(12, 5.0), GRID.T, entries), right), np.linalg.solve(dense, right)
    )


@pytest.mark.parametrize("seed", range(6))
def test_one_cut_along_a_weak_seam_is_the_best_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    left = (np.arange(4) < rng.integers(1, 4, (3, 1))).ravel()
    affinities = rng.uniform(0.5, 1, len(GRID)) * np.where(left[GRID[:, 0]] == left[GRID[:, 1]], 1, 0.15)
    degrees = np.bincount(GRID.ravel(), np.repeat(affinities, 2))

    def ncut(side):
        return affinities[side[GRID[:, 0]] != side[GRID[:, 1]]].sum() * (1 / np.bincount(side, degrees)).sum()

    best = min(ncut(np.array((0, *rest))) for rest in itertools.product((0, 1), repeat=11) if any(rest))
    parts = cut_graph(GRID, affinities, np.ones(12), np.indices((3, 4)).reshape(2, -1).T, 2)
    assert parts.max() == 1
    assert ncut(parts) == pytest.approx(best)


def test_superpixels_are_connected_even_in_size_and_keep_to_an_outline():
    rows, columns = np.indices((60, 90))
    disc = np.hypot(rows - 28, columns - 50) < 19
    colours = 0.5 * disc[..., None] + np.random.default_rng(0).normal(0, 0.01, (60, 90, 3))
    superpixels = normalised_cuts(colours.astype(np.float32), 40)
    areas = np.bincount(superpixels.ravel())
    assert len(areas) == connected_segments(superpixels).max() + 1 == 40
    assert areas.min() >= 6 and areas.max() < 3 * areas.mean()
    assert not set(superpixels[disc]) & set(superpixels[~disc])


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (2, 2), (30, 30)])
def test_tiny_and_constant_images(shape):
    areas = np.bincount(normalised_cuts(np.zeros((*shape, 3), np.float32), 300).ravel())
    assert areas.min() >= min(6, np.prod(shape))


def test_a_small_segment_joins_the_neighbour_nearest_in_colour():
    segments = np.int32([[0, 0, 0, 1, 2, 2, 2]])
    colours = np.float32([0, 0.8, 1])[segments, None]
    np.testing.assert_array_equal(merge_small(segments, colours, 2), [[0, 0, 0, 1, 1, 1, 1]])
