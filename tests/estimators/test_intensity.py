"""Other types, gains and ranges of values give the right labels."""

import numpy as np
import pytest
from scenes import scene

from labelfield import InputError, Segmenter


def fit(pairs, **parameters):
    return Segmenter(features="filters", **parameters).fit(*map(list, zip(*pairs, strict=True)))


def field(seed, levels=(1000, 2500, 6000)):
    """Photon counts, in which brightness alone tells the classes apart."""
    mask = scene(seed)[1]
    return np.random.default_rng(seed).poisson(np.take(levels, mask)).astype(np.uint16), mask


@pytest.fixture(scope="module")
def photographs():
    return fit(map(scene, range(4)))


@pytest.fixture(scope="module")
def fields():
    return fit(map(field, range(4)))


@pytest.mark.parametrize("dimming", [1, 5])
@pytest.mark.parametrize("factor", [np.uint16(257), np.uint16(256), np.uint16(16), np.float32(1 / 255), 1.0])
def test_a_copy_in_another_type_is_labelled_as_the_original(photographs, factor, dimming):
    image = scene(9)[0]
    image[20:] //= dimming
    assert np.mean(photographs.predict(image * factor) == photographs.predict(image)) > 0.999


def test_twelve_bits_in_sixteen_and_the_way_back(photographs):
    image = scene(9)[0]
    stretched = np.rint(image * (4095 / 255)).astype(np.uint16)
    assert np.mean(photographs.predict(stretched) == photographs.predict(image)) > 0.995
    wide = fit((one * np.uint16(257), mask) for one, mask in map(scene, range(2)))
    assert np.mean(wide.predict(image) == wide.predict(image * np.uint16(257))) > 0.999


@pytest.mark.parametrize("gain", [0.1, 0.25, 0.5, 1, 2, 3, 4, 10, 1 / 65535])
def test_another_gain_is_undone_and_invents_nothing_in_an_empty_field(fields, gain):
    def amplified(image):
        return (image * gain).astype(np.uint16 if gain > 0.01 else np.float32)

    image, mask = field(9)
    assert np.mean(fields.predict(amplified(image)) == mask) > 0.98
    if gain not in (2, 3):  # These make the background as bright as a class, and nothing else shows it.
        assert not fields.predict(amplified(field(9, (1000,) * 3)[0])).any()


@pytest.mark.parametrize("label", [0, 1, 2])
def test_a_field_of_one_class_is_known_by_its_brightness(fields, label):
    assert np.mean(fields.predict(field(9, ((1000, 2500, 6000)[label],) * 3)[0]) == label) > 0.99


def test_an_empty_field_on_a_black_background_stays_empty():
    model = fit(field(seed, (1, 2000, 5000)) for seed in range(3))
    assert not model.predict(field(9, (1, 1, 1))[0]).any()


def test_values_that_no_gain_explains_are_refused(fields):
    with pytest.raises(InputError, match="range"):
        fields.predict(field(9)[0] - 1e7)


def test_hot_pixels_are_ordinary():
    pairs = [field(seed, (100, 250, 600)) for seed in range(4)]
    for image, _ in pairs:
        image[5, 7] = 65535
    assert fit(pairs[:3]).score(*pairs[3]) > 0.98


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_large_offset_keeps_the_signal(dtype):
    pairs = [((1.7e9 + image / 100).astype(dtype), mask) for image, mask in map(field, range(4))]
    assert fit(pairs[:3]).evaluate(*pairs[3]).iou.min() > 0.9


def test_rare_bright_classes_are_not_clipped_together():
    def spots(seed):
        rng, mask = np.random.default_rng(seed), np.zeros((300, 300), np.uint8)
        for label, (row, column) in enumerate(rng.integers(10, 280, (2, 2)), 1):
            mask[row : row + 6, column : column + 6] = label
        return rng.poisson(np.take([100, 3000, 12000], mask)).astype(np.uint16), mask

    assert fit(map(spots, range(4))).evaluate(*spots(9)).iou.min() > 0.8


def test_the_range_is_learned_where_the_labels_are():
    crop, labels = field(0, (100, 1500, 3000))
    image = np.tile(field(1, (100,) * 3)[0], (64, 52))
    mask = np.full(image.shape, 255, np.uint8)
    image[:64, :80], mask[:64, :80] = crop, labels
    assert fit([(image, mask)], validate=False).score(crop, labels) > 0.95
