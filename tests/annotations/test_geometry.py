"""Areas against other libraries, whole and by windows."""

import numpy as np
import pytest
from matplotlib.path import Path as Outline

from labelfield.annotations.shapes.geometry import Polygon, Runs, pixel_bounds, stroke
from labelfield.annotations.shapes.painting import WindowIndex
from labelfield.images.tiles import Window, cut_tiles

WHOLE = Window(0, 0, 40, 50)
CENTRES = np.mgrid[:40, :50][::-1].reshape(2, -1).T + 0.5


def painted(area, side):
    mask = np.zeros(WHOLE.shape, bool)
    for tile in cut_tiles(WHOLE.shape, side):
        part = tile.core.overlap(pixel_bounds(area.extent))
        if min(part.shape) > 0:
            mask[part.slices] = area.covers(part)
    return mask


@pytest.mark.parametrize("seed", range(20))
def test_polygons_cover_the_centres_inside_them(seed):
    rng = np.random.default_rng(seed)
    rings = [rng.uniform(-15, 65, (rng.integers(3, 12), 2)) for _ in range(rng.integers(1, 3))]
    inside = np.logical_xor.reduce([Outline(ring).contains_points(CENTRES) for ring in rings])
    for side in (50, 7):
        np.testing.assert_array_equal(painted(Polygon(*rings), side).ravel(), inside)


@pytest.mark.parametrize("seed", range(20))
def test_runs_give_back_their_bitmap(seed):
    rng = np.random.default_rng(seed)
    bitmap = rng.random((20, 30)) < rng.choice([0, 0.005, 0.5, 1])
    top, left = rng.integers(-10, 30, 2).tolist()
    canvas = np.zeros((100, 100), bool)
    canvas[top + 10 : top + 30, left + 10 : left + 40] = bitmap
    np.testing.assert_array_equal(painted(Runs.from_bitmap(bitmap, top, left), 9), canvas[10:50, 10:60])


def test_a_long_stroke_keeps_near_its_path():
    areas = stroke(np.array([[0.0, 0], [9000, 9000]]), 2)
    assert sum(np.prod(pixel_bounds(area.extent).shape) for area in areas) < 0.03 * 9000**2
    assert np.any([area.covers(Window(100, 100, 400, 400)) for area in areas], axis=0).diagonal().all()


def test_a_stroke_has_its_width():
    mask = np.any(
        [painted(area, 50) for area in stroke(np.array([[5.0, 10], [30, 10], [30, 35]]), 4)], axis=0
    )
    assert np.flatnonzero(mask[:, 10]).tolist() == [8, 9, 10, 11]
    assert np.flatnonzero(mask[20]).tolist() == [28, 29, 30, 31]
    assert mask[9, 30] and not mask[:, :5].any()


def test_the_index_finds_the_windows_that_meet():
    rng = np.random.default_rng(0)
    corners, sides = rng.integers(0, 900, (300, 2)), (2 ** rng.uniform(0, 9, (300, 2))).astype(int)
    windows = [Window(*edges) for edges in np.c_[corners, corners + sides].tolist()]
    index = WindowIndex(windows)
    for window in windows[:60]:
        assert index.meeting(window) == [
            at for at, other in enumerate(windows) if min(window.overlap(other).shape) > 0
        ]
