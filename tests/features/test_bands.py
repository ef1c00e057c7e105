import numpy as np
from scipy import ndimage

from labelfield.features.bands import blur


def test_every_band_of_a_spectrum_is_blurred_alone():
    values = np.random.default_rng(0).random((12, 14, 257), np.float32)
    expected = ndimage.gaussian_filter(values, (1, 1, 0), mode="mirror")
    np.testing.assert_allclose(blur(values, 1), expected, atol=1e-5)
