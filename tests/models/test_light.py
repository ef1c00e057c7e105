"""The light mixture, and the validation that chooses between it and the full one."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import NAMES, own_backbone, scene, scenes

import labelfield
from labelfield import InputError, Segmenter
from labelfield.annotations.loading import as_dataset
from labelfield.estimators import segmenter
from labelfield.estimators.presets import LIGHT
from labelfield.features.backbone import Backbone
from labelfield.features.tokens import Tokens
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.mixture.decoder.network import NetworkDecoder
from labelfield.models.mixture.light import draft_loss
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.survey import Survey
from labelfield.runtime.tasks import workers

SHAPE = (96, 128)
IMAGE, TRUTH = scene(50, shape=(125, 163), noise=20)
SMALL = replace(
    LIGHT.network,
    widths=((32,), (16,), (16,)),
    steps=(100, 60),
    batch=2,
    rate=0.04,
    fewest_pixels=0,
)


def trained(folder, network=SMALL, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segmenter, "LIGHT", replace(LIGHT, network=network, pitch=18, size=8))
        estimator = Segmenter(features=own_backbone(folder / "own.onnx"), **options)
        return estimator.fit(*scenes(range(4), shape=SHAPE, noise=20), classes=NAMES)


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    estimator = trained(tmp_path_factory.mktemp("backbone"))
    assert isinstance(estimator.model_.decoder, NetworkDecoder)
    return estimator


def miou(labels, truth):
    return Agreement(confusion(truth, labels, len(NAMES))).miou


def test_it_labels_a_new_image_and_survives_saving(light, tmp_path):
    found = light.label(IMAGE)
    assert miou(found.labels, TRUTH) > 0.9
    np.testing.assert_array_equal(found.probabilities.argmax(axis=2), found.labels)
    light.save(tmp_path / "model.lf")
    loaded = labelfield.load(tmp_path / "model.lf")
    np.testing.assert_array_equal(loaded.predict_proba(IMAGE), found.probabilities)
    assert "(a light mixture)" in loaded.summary()


def test_labels_depend_on_neither_the_batch_nor_the_threads(light):
    with workers(1):
        expected = light.predict_proba(IMAGE)
    with workers(2):
        np.testing.assert_array_equal(light.predict_proba([255 - IMAGE, IMAGE])[1], expected)


def test_tiles_label_as_well_as_the_whole(light):
    tiled = Segmenter()
    tiled.model_ = replace(light.model_, tile_side=64, tile_margin=16)
    assert miou(tiled.predict(IMAGE), TRUTH) > miou(light.predict(IMAGE), TRUTH) - 0.03


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (17, 5)])
def test_any_size_is_labelled(light, shape):
    assert light.predict(np.resize(IMAGE, (*shape, 3))).shape == shape


def test_pixels_with_no_measurement_stay_unlabelled_and_spoil_no_others(light):
    holed = IMAGE.astype(np.float32)
    holed[:, :40] = np.nan
    labels = light.predict(holed)
    assert (labels[:, :40] == 255).all() and miou(labels[:, 40:], TRUTH[:, 40:]) > 0.9
    assert (light.predict(np.full_like(holed, np.nan)) == 255).all()


def test_only_an_unlike_image_is_unfamiliar(light):
    assert light.label(IMAGE).novelty < 1 < light.label(scene(50, noise=120)[0]).novelty


def test_the_full_mixture_is_trained_if_the_network_is_not_trusted(tmp_path):
    estimator = trained(tmp_path, replace(SMALL, steps=(1, 1), weights=(0,)))
    assert "light" not in estimator.summary()
    assert miou(estimator.predict(IMAGE), TRUTH) > 0.7


class Surveyed(Exception):
    """Stops a training, with what it would have gone on with."""


def first_stages(monkeypatch, estimator, images, masks):
    """The patches and the extractor with which an estimator starts on its stages."""

    def stop(data, *_):
        raise Surveyed(data)

    monkeypatch.setattr("labelfield.models.mixture.training.with_cheapest_tokens", stop)
    with pytest.raises(Surveyed) as stopped:
        estimator.fit(images, masks)
    [data] = stopped.value.args
    return data.statistics.patches, data.reader.extractor


@pytest.mark.parametrize(
    ("options", "shape", "is_light"),
    [({}, (256, 256), True), ({}, SHAPE, False), ({"thorough": True}, (256, 256), False)],
    ids=["enough labels", "few labels", "thorough"],
)
def test_which_mixture_is_tried(monkeypatch, tmp_path, options, shape, is_light):
    estimator = Segmenter(features=own_backbone(tmp_path / "own.onnx"), **options)
    _, extractor = first_stages(monkeypatch, estimator, *scenes(range(4), shape=shape))
    assert (extractor.tokens.pitch == LIGHT.pitch) == is_light


def test_fast_runs_half_of_the_pretrained_backbone(monkeypatch, pretrained):
    monkeypatch.setattr("labelfield.models.mixture.light.draft_loss", lambda *_: 0)
    _, extractor = first_stages(monkeypatch, Segmenter(fast=True), *scenes(range(4), shape=(256, 256)))
    assert extractor.tokens.backbone.graph.taps == (0.25, 0.5)


def test_a_large_image_is_learned_from_in_small_patches(monkeypatch, tmp_path):
    estimator = Segmenter(features=own_backbone(tmp_path / "own.onnx"))
    patches, _ = first_stages(monkeypatch, estimator, *scenes([0], shape=(150, 2000)))
    assert max(max(patch.tile.window.shape) for patch in patches) < 1024


@pytest.mark.parametrize(("without_exposure", "is_kept"), [(0.6, True), (0.8, False)])
def test_a_poor_drafts_small_gain_does_not_drop_an_augmentation(
    monkeypatch, tmp_path, without_exposure, is_kept
):
    def draft(data, samples, targets, *_):
        copies = np.unique(samples.copies[targets.any(axis=1)])[1:]
        is_exposed = any("exposure" in data.copies[number - 1].copy.variation.changes for number in copies)
        return 0.53 if is_exposed else without_exposure

    def stop(data, *_):
        raise Surveyed(data)

    monkeypatch.setattr("labelfield.models.mixture.copies.draft_miou", draft)
    monkeypatch.setattr("labelfield.models.mixture.training.score_held_out", stop)
    with pytest.raises(Surveyed) as stopped:
        trained(tmp_path)
    assert ("exposure" in stopped.value.args[0].changes) == is_kept


def test_fast_and_thorough_are_refused_together():
    with pytest.raises(InputError, match="either"):
        Segmenter(fast=True, thorough=True).fit(*scenes(range(2)))


@pytest.mark.parametrize("are_visible", [True, False])
def test_cheap_tokens_do_not_suffice_for_classes_that_only_the_full_ones_see(tmp_path, are_visible):
    mask = np.tile(np.uint8([0, 1]).repeat(64), (64, 1))
    noise = np.random.default_rng(0).normal(120, 10, (8, *mask.shape))
    survey = Survey.of(as_dataset(list(np.uint8(noise + 60 * are_visible * mask)), [mask] * 8), None)
    # The mean of all that lies to the left of a token tells how far across the image it is.
    window = "kernel_shape = [4, 256], strides = [4, 4], pads = [0, 252, 0, 0]"
    across = f"AveragePool <{window}, count_include_pad = 1>"
    full = Tokens(Backbone.open(own_backbone(tmp_path / "full.onnx", across)), 8)
    cheap = Tokens(Backbone.open(own_backbone(tmp_path / "cheap.onnx")), 16)
    assert (draft_loss(survey, 4, full, cheap, MixtureSettings(), seed=0) < LIGHT.most_loss) == are_visible
