import numpy as np
import pytest
from skimage.color import rgb2lab

from labelfield.features.histograms import count_codes, cumulative_shares, fit_bin_edges, quantise
from labelfield.features.quadrature import COLOUR, ORIENTED, lab_colours, pixel_features
from labelfield.features.textons import fit_textons, nearest_textons


@pytest.mark.parametrize(("shape", "extra"), [((1, 1), 0), ((9, 14), 0), ((9, 14), 2)])
def test_there_are_32_features_and_one_for_each_further_band(shape, extra):
    rng = np.random.default_rng(0)
    rgb, others = rng.integers(256, size=(*shape, 3), dtype=np.uint8), rng.random((*shape, extra), np.float32)
    planes = pixel_features(lab_colours(rgb), others)
    assert planes.shape == (32 + extra, *shape)
    np.testing.assert_allclose(100 * planes[COLOUR].transpose(1, 2, 0), rgb2lab(rgb), atol=0.5)
    np.testing.assert_array_equal(planes[32:].transpose(1, 2, 0), others)


def test_filters_ignore_a_flat_image():
    planes = pixel_features(np.full((20, 20, 3), 0.7, np.float32), np.empty((20, 20, 0)))
    np.testing.assert_allclose(planes[3:30], 0, atol=1e-6)


@pytest.mark.parametrize("orientation", range(4))
def test_a_grating_gives_its_own_orientation_a_steady_energy(orientation):
    rows, columns = np.indices((64, 64))
    angle = orientation * np.pi / 4
    grating = np.sin(0.8 * (columns * np.cos(angle) + rows * np.sin(angle))).astype(np.float32)
    planes = pixel_features(np.dstack([grating] * 3), np.empty((64, 64, 0)))
    even, odd = planes[ORIENTED].reshape(3, 2, 4, 64, 64)[1, ..., 20:44, 20:44]
    energy = np.hypot(even, odd)
    assert (energy.argmax(axis=0) == orientation).all()
    # In quadrature, the two responses are a sine and a cosine of nearly equal size.
    assert energy[orientation].min() > 0.85 * energy[orientation].max()


def test_histograms_equal_numpys():
    rng = np.random.default_rng(0)
    planes, superpixels = (
        rng.standard_normal((2, 20, 30), np.float32),
        rng.integers(3, size=(20, 30), dtype=np.int32),
    )
    edges = fit_bin_edges(planes.reshape(2, -1), 5)
    counts = count_codes(quantise(planes, edges), superpixels, 3, 5)
    np.testing.assert_array_equal(counts.sum(axis=0), 120)
    values = planes[1][superpixels == 2]
    np.testing.assert_array_equal(counts[2, 1], np.histogram(values, [-9, *edges[1], 9])[0])
    np.testing.assert_allclose(cumulative_shares(counts)[2, 4:], (values[:, None] <= edges[1]).mean(axis=0))


def test_textons_are_the_means_of_the_pixels_nearest_to_them():
    rng = np.random.default_rng(0)
    responses = (rng.normal(size=(2, 300)) + 8 * rng.integers(2, size=300)).astype(np.float32)
    centres = fit_textons(responses, 2, rng)
    nearest = np.linalg.norm(responses.T[:, None] - centres, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest_textons(responses, centres), nearest)
    np.testing.assert_allclose(centres, [responses.T[nearest == k].mean(axis=0) for k in range(2)], atol=1e-4)
