import numpy as np
import pytest
from PIL import Image

from labelfield.images.resampling import Resampled, nearest
from labelfield.images.source import ArraySource
from labelfield.images.tiles import cut_tiles

GRIDS = [(40, 60), (13, 17), (97, 200), (20, 90)]
PIXELS = np.random.default_rng(0).random((40, 60), np.float32)


@pytest.mark.parametrize("grid", GRIDS)
def test_pixels_are_pillows_and_windows_agree_with_the_whole(grid):
    source = Resampled(ArraySource(PIXELS), grid)
    whole, expected = source.read(), Image.fromarray(PIXELS).resize(grid[::-1], Image.BILINEAR)
    np.testing.assert_allclose(whole[1:-1, 1:-1, 0], np.array(expected)[1:-1, 1:-1], atol=1e-5)
    for window, _ in cut_tiles(grid, 11):
        np.testing.assert_allclose(source.read(window), whole[window.slices], atol=1e-5)


@pytest.mark.parametrize("grid", GRIDS)
def test_a_label_comes_from_the_pixel_under_its_centre(grid):
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(PIXELS.shape, grid, strict=True)
    )
    for window, _ in cut_tiles(grid, 11):
        found = nearest(lambda part: PIXELS[part.slices], PIXELS.shape, grid, window)
        np.testing.assert_array_equal(found, PIXELS[np.ix_(rows, columns)][window.slices])


def test_nodata_does_not_bleed_into_its_neighbours():
    base = ArraySource(np.where(np.arange(20) < 8, -9999, np.full((20, 20), 7, np.int16)))
    base.nodata = -9999
    source = Resampled(base, (10, 10))
    pixels = source.read()
    missing = source.missing(pixels)
    assert missing[:, :3].all()
    assert not missing[:, 4:].any()
    assert np.all(pixels[~missing] == 7)
