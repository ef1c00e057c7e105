"""The gain that is found for a new image, where the training images differ fourfold among themselves."""

import numpy as np
import pytest

from labelfield.features.scaling import Scaling
from labelfield.images.source import ArraySource


def field(seed, level, cells=0.1):
    rng = np.random.default_rng(seed)
    pixels = rng.normal(1, 0.1, (64, 64)) + (rng.random((64, 64)) < cells) * rng.uniform(4, 14, (64, 64))
    return np.rint(level * pixels)


def gain_of(pixels, trained_type, levels=(4, 16)):
    scaling = Scaling.fit([ArraySource(field(0, level).astype(trained_type)) for level in levels])
    return (scaling.for_image(ArraySource(pixels)).high / scaling.high).item()


@pytest.mark.parametrize("trained_type", [np.uint8, np.uint16])
@pytest.mark.parametrize("level", [4, 16])
@pytest.mark.parametrize("gain", [1, 4, 4095 / 255, 64])
def test_multiplied_values_are_known_by_the_step_between_their_levels(trained_type, level, gain):
    multiplied = np.rint(gain * field(1, level)).astype(np.uint16)
    assert gain_of(multiplied, trained_type) == pytest.approx(gain, rel=0.01)


def test_fewer_grey_levels_are_no_gain():
    assert gain_of((field(1, 16) // 16 * 16 + 8).astype(np.uint8), np.uint8) == 1


def test_the_noise_of_a_black_field_is_not_brightened_into_cells():
    noise = np.random.default_rng(0).exponential(4, (64, 64)) ** 1.5 / 4 + 2
    assert gain_of(noise.astype(np.uint16), np.uint16, levels=(100, 120)) == 1
