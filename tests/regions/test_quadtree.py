import numpy as np
import pytest

from labelfield.regions.quadtree import Quadtree, holds, overlap


@pytest.mark.parametrize("tree", [Quadtree(1, 2), Quadtree(4, 2), Quadtree(3, 3)])
def test_each_level_tiles_the_image_inside_the_level_above(tree):
    regions = tree.rectangles((5, 7))
    areas = overlap(regions, regions)
    np.testing.assert_allclose(areas, 35 * tree.depth * tree.shares)
    np.testing.assert_allclose(overlap(regions, regions[tree.parents]), areas)
    assert (tree.levels[tree.parents] == np.maximum(tree.levels - 1, 0)).all()
    for grid in tree.grids(regions):
        assert (grid[1:, :, 1] == grid[:-1, :, 3]).all() and (grid[:, 1:, 0] == grid[:, :-1, 2]).all()


def test_a_patch_needs_its_centre_and_a_quarter_of_its_area_inside():
    patches = np.array([[2, 2, 6, 6], [-5, -5, 15, 15], [-6, -6, 16, 16], [8, 0, 14, 6]])
    assert holds(np.array([0, 0, 10, 10]), patches).tolist() == [True, True, False, False]
