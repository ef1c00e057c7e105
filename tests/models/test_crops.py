import numpy as np
import pytest

from labelfield.features.augmentation import Variation
from labelfield.learning.unet.network import UNet
from labelfield.models.mixture.decoder.crops import Cropper, TrainingImage
from labelfield.models.mixture.decoder.network import PixelNetwork


@pytest.mark.parametrize("changes", [frozenset(), frozenset({"mirror"})])
@pytest.mark.parametrize("turns", range(4))
def test_an_orientation_as_a_matrix_is_the_same_as_on_an_array(changes, turns):
    variation, (y, x) = Variation(changes, turns), np.indices((2, 2))
    places = variation.orient(np.dstack([x, y]))
    steps = np.column_stack([places[0, 1] - places[0, 0], places[1, 0] - places[0, 0]])
    np.testing.assert_array_equal(variation.orientation, steps)


@pytest.mark.parametrize("seed", range(6))
def test_a_crops_pixels_tokens_and_mask_show_the_same_place(seed):
    rng = np.random.default_rng(seed)
    places, cells = (
        np.dstack(np.indices((240 // step, 320 // step))) * step + (step - 1) / 2 for step in (1, 10)
    )
    image = TrainingImage(np.float32(places), [np.float32(cells)], np.uint8(places[..., 1] // 2))
    network = PixelNetwork(
        (UNet.random(2, 2, 2, [(16,)] * 4, rng),), 1, np.zeros(2, np.float32), np.ones(2, np.float32)
    )
    cropper = Cropper(network, ("mirror", "turn"), side=64, token_dropout=0)
    pixels, context, mask = cropper.example(image, np.array([120, 160]), rng)
    np.testing.assert_allclose(context, pixels.reshape(8, 8, 8, 8, 2).mean(axis=(1, 3)), atol=0.1)
    np.testing.assert_allclose(2.0 * mask + 0.5, pixels[..., 1], atol=1.1)
    assert np.abs(pixels - (120, 160)).max(axis=2).min() < 1
