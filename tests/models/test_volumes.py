from dataclasses import replace

import numpy as np
import pytest
from scenes import own_backbone
from scipy import ndimage

import labelfield
from labelfield import Segmenter
from labelfield.annotations.dataset import Sample
from labelfield.annotations.loading import as_dataset
from labelfield.images.opening import open_image
from labelfield.images.tiles import Window
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.folds import assign_folds
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import count_labels_by_tile
from labelfield.models.mixture.volume.geometry import slice_distance
from labelfield.models.mixture.volume.interpolation import add_interpolated, lattice
from labelfield.models.mixture.volume.sections import main_axis, sections
from labelfield.models.mixture.volume.slabs import SlabDecoder
from labelfield.models.mixture.volume.training import fit_volumes
from labelfield.models.mixture.volume.units import in_common_units
from labelfield.pipeline.tiled import label_image


def blobs(seed, shape=(24, 48, 56), noise=25):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 5, mode="wrap")
    mask = (field > np.quantile(field, 0.7)).astype(np.uint8)
    return (90 + 60 * mask + rng.normal(0, noise, shape)).clip(0, 255).astype(np.uint8), mask


def only(mask, indices, axis=0):
    sparse = np.full_like(mask, 255)
    np.moveaxis(sparse, axis, 0)[indices] = np.moveaxis(mask, axis, 0)[indices]
    return sparse


def iou(labels, mask):
    return np.sum((labels == 1) & (mask == 1)) / np.sum((labels == 1) | (mask == 1))


def quick(*data, **options):
    return Segmenter(features="filters", fast=True).fit(*data, axes="ZYX", **options)


def sample_of(volume, spacing=None):
    return Sample("volume", open_image(volume, axes="ZYX", spacing=spacing))


@pytest.fixture(scope="module")
def segmenter():
    volume, mask = blobs(0, noise=60)
    return quick(volume, only(mask, [2, 12, 22]))


@pytest.fixture(scope="module")
def with_network(tmp_path_factory):
    path = tmp_path_factory.mktemp("backbone") / "own.onnx"
    own_backbone(path)
    volume, mask = blobs(0, noise=80)
    network = NetworkSettings(widths=((16,), (16,), (16,)), steps=(40, 10), batch=1, fewest_pixels=0)
    settings = MixtureSettings(GridSettings(str(path)), decoder=network, changes=())
    model = fit_volumes(as_dataset(volume, mask, axes="ZYX"), settings, np.random.default_rng(0))
    assert isinstance(model.decoder, SlabDecoder)
    return model


@pytest.mark.parametrize("step", [1, 3, 6])
def test_the_distance_of_slices_is_seen_in_the_pixels(step):
    volume = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(72, 64, 64)), 4)[::step]
    assert slice_distance(sample_of(volume).image, 0) == pytest.approx(step, rel=0.35)


def test_a_stated_distance_stands_unless_the_slices_are_unrelated():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 64, 64)), 3)
    assert slice_distance(sample_of(volume, "10x4x4nm").image, 0) == 2.5
    unrelated = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 64, 64)), (0, 3, 3))
    assert slice_distance(sample_of(unrelated, "1x1x1mm").image, 0) > 6


@pytest.mark.parametrize("wanted", [range(11), range(3, 4), range(4, 9), range(10, 11)])
@pytest.mark.parametrize(("step", "phase"), [(1, 0), (3, 1), (4, 0), (20, 5)])
def test_interpolation_is_that_of_the_whole_axis(wanted, step, phase):
    values, out = np.random.default_rng(0).random(11), np.zeros(len(wanted))
    add_interpolated(out, wanted, ((at, values[at]) for at in lattice(wanted, range(11), step, phase)))
    known = sorted({0, 10, *range(phase, 11, step)})
    assert out == pytest.approx(np.interp(wanted, known, values[known]))


@pytest.mark.parametrize("indices", [[3, 4, 5], [0, 1, 12, 13, 22, 23], list(range(24))])
def test_neighbouring_slices_never_straddle_folds(indices):
    volume, mask = blobs(0)
    planes = sections(as_dataset(volume, only(mask, indices), axes="ZYX"), 0, 4)
    folds = assign_folds(count_labels_by_tile(planes, 1024), 4)
    maps = {plane.index: folds.of(at, mask.shape[1:]) for at, plane in enumerate(planes.samples)}
    assert all(np.array_equal(maps[z], maps[z + 1]) for z in maps if z + 1 in maps)
    assert np.unique(list(maps.values())).tolist() == [0, 1, 2, 3]


def test_edges_between_slices_mend_noise(segmenter):
    volume, mask = blobs(1, noise=60)
    model = segmenter.model_
    alone = label_image(replace(model, depth=replace(model.depth, strength=0)).prepare(sample_of(volume)))
    assert iou(segmenter.predict(volume, axes="ZYX"), mask) > iou(alone.labels, mask) + 0.005


def test_time_is_not_depth(segmenter):
    frames = blobs(1, noise=60)[0][:3]
    assert np.array_equal(segmenter.predict(frames, axes="TYX"), segmenter.predict(list(frames)))


def test_a_model_of_images_labels_slice_by_slice():
    volume, mask = blobs(0)
    flat = Segmenter(features="filters", validate=False).fit([volume[3]], [mask[3]])
    assert np.array_equal(flat.predict(volume[:3], axes="ZYX"), flat.predict(list(volume[:3])))


@pytest.mark.parametrize("axis", [1, 2])
def test_it_learns_from_slices_in_any_plane(axis):
    (volume, mask), (other, truth) = blobs(0), blobs(1)
    fitted = quick(volume, only(mask, [5, 20, 40], axis))
    assert fitted.model_.depth.axis == axis
    assert iou(fitted.predict(other, axes="ZYX"), truth) > 0.85


def test_whole_volumes_are_cut_so_that_slices_show_the_boundaries():
    volume, _ = blobs(0)
    z, y, _ = np.indices(volume.shape)
    mask = ((z >= 8) * (1 + (y >= 20) * (z < 16))).astype(np.uint8)
    assert main_axis(as_dataset(volume, mask, axes="ZYX")) == 2
    assert main_axis(as_dataset(volume, mask, axes="ZYX", spacing="5x1x1um")) == 0


def test_strokes_in_crossing_planes_are_honoured():
    volume, mask = blobs(0)
    strokes = np.full_like(mask, 255)
    strokes[5, 10:40:12], strokes[8:20:6, 30] = mask[5, 10:40:12], mask[8:20:6, 30]
    strokes[5, 10, :2] = 1 - mask[5, 10, :2]
    volumes = [volume, blobs(1)[0] * np.float32(40)], [strokes, np.where(strokes == 255, 255, blobs(1)[1])]
    fitted = Segmenter(features="filters", validate=False).fit(*volumes, axes="ZYX")
    labels = fitted.predict(volume, axes="ZYX")
    assert np.array_equal(labels[strokes != 255], strokes[strokes != 255])
    assert iou(labels, mask) > 0.7


def test_strokes_need_the_backbone_only_on_slices_half_a_token_apart(tmp_path):
    volume, mask = blobs(0, (13, 288, 288))
    strokes = np.full_like(mask, 255)
    strokes[6, 20::40] = mask[6, 20::40]
    fitted = Segmenter(features=own_backbone(tmp_path / "own.onnx"), validate=False)
    fitted.fit(volume, strokes, axes="ZYX", spacing="1x1x1um")
    assert (fitted.model_.extractor.tokens.pitch, fitted.model_.depth.step(1)) == (9, 4)
    assert iou(fitted.predict(volume, axes="ZYX", spacing="1x1x1um"), mask) > 0.7


def test_volumes_of_other_types_and_ranges_train_and_predict_together():
    (first, first_mask), (second, second_mask), (other, truth) = map(blobs, range(3))
    volumes = [first, second * np.float32(731)]
    fitted = quick(volumes, [only(first_mask, [4, 16]), only(second_mask, [4, 16])])
    labels = fitted.predict([other * gain for gain in (np.float32(0.013), np.uint16(9))], axes="ZYX")
    assert min(iou(one, truth) for one in labels) > 0.85


def test_an_empty_volume_is_not_taken_for_a_dim_one():
    volume, mask = blobs(0, noise=3)
    empty = np.random.default_rng(0).normal(10, 3, mask.shape).clip(0).astype(np.uint8)
    volumes = as_dataset([np.where(mask, volume, empty), empty], [mask, 0 * mask], axes="ZYX")
    assert not in_common_units(volumes)[1]


def test_external_scores_are_used():
    (volume, mask), (other, truth) = blobs(0, noise=400), blobs(1, noise=400)
    scores = [np.moveaxis(np.float32([[0.9, 0.1], [0.1, 0.9]])[one], -1, 1) for one in (mask, truth)]
    fitted = quick([volume], [only(mask, [2, 12, 22])], scores=scores[:1])
    assert iou(fitted.predict(other, scores[1], axes="ZYX"), truth) > 0.85


def test_gaps_stay_unlabelled(segmenter):
    volume, mask = blobs(1, noise=60)
    volume = volume.astype(np.float32)
    volume[8], volume[:, :9] = np.nan, np.nan
    model = replace(segmenter.model_, depth=replace(segmenter.model_.depth, key_distance=4))
    labels = label_image(model.prepare(sample_of(volume))).labels
    assert np.array_equal(labels == 255, np.isnan(volume))
    assert iou(labels[[7, 9], 9:], mask[[7, 9], 9:]) > 0.7


def test_objects_run_through_the_slices(segmenter):
    volume = np.full((24, 48, 56), 90, np.uint8)
    volume[4:20, 8:24, 8:24] = volume[4:20, 28:44, 34:50] = 150
    noisy = (volume + np.random.default_rng(0).normal(0, 40, volume.shape)).clip(0, 255).astype(np.uint8)
    assert segmenter.objects(noisy, axes="ZYX").numbers.max() == 2


def test_there_are_no_seams_in_depth(with_network):
    decoder = replace(with_network.decoder, all_axes=False, plane_distance=2)
    depth = replace(with_network.depth, key_distance=3, strength=2)
    labeller = replace(with_network, decoder=decoder, depth=depth).prepare(sample_of(blobs(1, noise=80)[0]))
    whole = labeller.label(probabilities=True).probabilities
    tiled = label_image(replace(labeller, tile_side=(5, 64, 64)), probabilities=True).probabilities
    np.testing.assert_allclose(tiled, whole, atol=1e-4)
    assert labeller.label(Window(7, 0, 0, 8, 48, 56), True).probabilities[0] == pytest.approx(
        whole[7], abs=1e-4
    )


def test_the_network_gains_from_neighbours_and_is_saved(with_network, tmp_path):
    volume, mask = blobs(1, noise=80)
    fitted = Segmenter()
    fitted.model_ = with_network
    fitted.save(tmp_path / "model.lf")
    loaded = labelfield.load(tmp_path / "model.lf")
    labels = loaded.predict(volume, axes="ZYX")
    assert np.array_equal(labels, fitted.predict(volume, axes="ZYX"))
    assert iou(labels, mask) - 0.05 > iou(np.array(loaded.predict(list(volume))), mask) > 0.4
