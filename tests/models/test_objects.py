from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import labelfield
from labelfield import InputError, Segmenter
from labelfield.annotations.loading import as_dataset
from labelfield.classes import Classes
from labelfield.images.spacing import Spacing
from labelfield.models.mixture.statistics import count_labels_by_tile
from labelfield.models.objects import training
from labelfield.models.objects.statistics import ObjectStatistics
from labelfield.models.objects.surroundings import with_surroundings


def balls(seed, shape=(112, 112), radius=9):
    """Numbered discs or balls in touching pairs, with no gap or seam between the two."""
    rng, centres = np.random.default_rng(seed), np.empty((0, len(shape)))
    for _ in range(200):
        first, step = rng.uniform(radius, np.subtract(shape, radius)), np.zeros(len(shape))
        step[-2:] = rng.standard_normal(2)
        pair = np.array([first, first + 1.75 * radius * step / np.linalg.norm(step)])
        is_inside = np.all((pair >= radius) & (pair <= np.subtract(shape, radius)))
        if is_inside and np.all(np.linalg.norm(centres[:, None] - pair, axis=2) > 2.4 * radius):
            centres = np.vstack([centres, pair])
    distances = np.linalg.norm(np.stack(np.indices(shape), axis=-1)[..., None, :] - centres, axis=-1)
    return np.where(distances.min(axis=-1) < radius, distances.argmin(axis=-1) + 1, 0).astype(np.int32)


def picture(objects, inside=190, outside=70):
    noise = np.random.default_rng(0).normal(0, 6, objects.shape)
    return (ndimage.gaussian_filter(np.where(objects, inside, outside).astype(float), 0.7) + noise).astype(
        np.uint8
    )


def assert_same_objects(found, truth, least_iou=0.7):
    assert len(np.unique(found[found > 0])) == len(np.unique(truth[truth > 0]))
    for number in range(1, truth.max() + 1):
        own = truth == number
        match = (found == np.bincount(found[own]).argmax()) & (found > 0)
        assert np.sum(own & match) / np.sum(own | match) > least_iou


def trained(*data, steps=(20, 320), **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "QUICK_STEPS", steps)
        return Segmenter(features="filters", fast=True).fit(*data, **options)


def patches(images, masks):
    return count_labels_by_tile(as_dataset(images, masks, kind="objects"), 1024).patches


@pytest.fixture(scope="module")
def model():
    masks = [balls(seed) for seed in range(3)]
    return trained([picture(mask) for mask in masks], masks)


def test_touching_discs_are_told_apart_with_no_option(model):
    truth = balls(10)
    assert ndimage.label(truth)[1] == truth.max() / 2
    assert_same_objects(model.objects(picture(truth)).numbers, truth)
    assert model.evaluate([picture(truth)], [truth]).objects.matched == 1


def test_an_empty_field_has_no_objects(model):
    assert not model.label(picture(np.zeros((64, 64), int))).objects.any()


def test_objects_that_cross_tiles_stay_whole(model):
    truth, tiled = balls(11, (150, 170)), Segmenter()
    tiled.model_ = replace(model.model_, tile_side=64, tile_margin=24)
    assert_same_objects(tiled.objects(picture(truth)).numbers, truth)


def test_labels_and_probabilities_agree_at_another_pixel_size(model):
    calibrated = copy(model)
    calibrated.model_ = replace(model.model_, spacing=Spacing.parse("1um"))
    found = calibrated.label(picture(balls(10, radius=18)), spacing="0.5um")
    assert found.objects.any()
    assert np.array_equal(found.probabilities.argmax(axis=2), found.labels)


def test_a_saved_model_finds_the_same_objects(model, tmp_path):
    model.save(tmp_path / "model.lf")
    image = picture(balls(12))
    assert np.array_equal(
        labelfield.load(tmp_path / "model.lf").label(image).objects, model.label(image).objects
    )


def test_each_object_has_one_class_and_the_mask_agrees():
    def classes_of(objects):
        return np.where(objects > 0, 1 + (objects % 3 == 0), 0).astype(np.uint8)

    def coloured(objects):
        return np.dstack([picture(classes_of(objects) == label, 60, 200) for label in (1, 2, 3)])

    masks = [balls(seed) for seed in range(3)]
    data = as_dataset([coloured(mask) for mask in masks], masks)
    samples = [
        replace(sample, mask=lambda window, sample=sample: classes_of(sample.read_objects(window)))
        for sample in data.samples
    ]
    model = trained(replace(data, samples=tuple(samples), classes=Classes(("background", "cyan", "magenta"))))
    truth = balls(13)
    found = model.label(coloured(truth))
    assert_same_objects(model.objects(coloured(truth)).numbers, truth)
    assert np.array_equal(found.labels > 0, found.objects > 0)
    assert np.array_equal(found.labels, found.probabilities.argmax(axis=2))
    assert all(np.ptp(found.labels[found.objects == number]) == 0 for number in np.unique(found.objects))
    assert np.mean((found.labels == classes_of(truth))[truth > 0]) > 0.9


def test_a_few_dark_objects_drawn_on_an_unlabelled_image_are_enough():
    masks = [balls(seed) for seed in range(3)]
    model = trained(
        [picture(mask, 60, 200) for mask in masks],
        [mask * (mask <= 4) for mask in masks],
        undrawn="unlabelled",
    )
    truth = balls(14)
    assert_same_objects(model.objects(picture(truth, 60, 200)).numbers, truth)


def test_the_edge_of_a_labelled_area_is_not_taken_for_an_outline():
    truth = balls(0)
    data = as_dataset([picture(truth)], [np.where(np.arange(112) < 60, truth, -1)], kind="objects")
    assert with_surroundings(data) is data


def test_balls_are_whole_in_a_volume(model):
    truth = balls(1, (20, 64, 64))
    assert_same_objects(model.objects(picture(truth), axes="ZYX").numbers, truth)


def test_numbered_volumes_train_it():
    mask = balls(0, (12, 40, 40), radius=5)
    assert trained(picture(mask), mask, steps=(1, 1), axes="ZYX", kind="objects").model_.finds_objects


def test_large_objects_teach_it_to_find_lone_small_ones_too():
    masks = [balls(seed, (260, 260), 26) for seed in range(2)]
    model, pairs = trained([picture(mask) for mask in masks], masks), balls(5, (120, 120), 10)
    truth = np.where(pairs % 2, 0, pairs // 2)
    assert_same_objects(model.objects(picture(truth)).numbers, truth)
    assert not model.label(picture(0 * truth)).objects.any()


def test_grains_need_no_background():
    grains = (1 + np.add.outer(np.arange(72) // 24 * 3, np.arange(72) // 24)).astype(np.int32)
    image = picture(ndimage.maximum_filter(grains, 3) == ndimage.minimum_filter(grains, 3))
    model = trained([image], [grains], steps=(20, 800), kind="objects")
    assert_same_objects(model.objects(image[:48]).numbers, grains[:48])


@pytest.mark.parametrize(("radius", "zoom"), [(3, 3), (11, 1), (30, 0.4)])
def test_the_networks_scale_follows_the_objects(radius, zoom):
    mask = balls(0, (200, 200), radius)
    assert ObjectStatistics.of(patches([picture(mask)], [mask])).zoom() == pytest.approx(zoom, rel=0.15)


def test_crops_are_inverted_only_if_the_labels_show_both_polarities():
    mask = balls(0)
    bright, dark = picture(mask), picture(mask, 60, 200)
    assert ObjectStatistics.of(patches([bright, dark], [mask, mask])).has_both_polarities()
    assert not ObjectStatistics.of(patches([dark, dark], [mask, mask])).has_both_polarities()


def test_labels_without_objects_are_refused():
    mask = np.zeros((64, 64), np.int32)
    with pytest.raises(InputError, match="no object"):
        trained([picture(mask)], [mask], kind="objects")


def test_it_learns_from_a_spectrum_of_many_bands():
    mask = balls(0, (40, 40), radius=6)
    cube = np.dstack([picture(mask)] * 130)
    assert trained([cube], [mask], kind="objects", steps=(4, 4)).label(cube).objects.shape == mask.shape
