import numpy as np
import pytest

from labelfield.features.scaling import Scaling


@pytest.mark.parametrize("bands", [(0, 1, 2), (4, 0, 2), (3, 3, 3)])
def test_the_backbone_sees_the_chosen_bands_each_in_its_own_range(bands):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 7, 5), np.uint8)
    eight_bit = Scaling("uint8", np.zeros(5), np.full(5, 255.0), bands)
    np.testing.assert_array_equal(eight_bit.rgb(pixels), pixels[..., bands])

    low, steps = np.array([0, 100, 5000, 7, 300]), np.array([1, 16, 200, 3, 40])
    wide = Scaling("uint16", low, low + 255.0 * steps, bands)
    np.testing.assert_array_equal(wide.rgb((low + steps * pixels).astype(np.uint16)), pixels[..., bands])
