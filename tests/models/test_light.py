"""The light mixture, and the validation that chooses between it and the full one."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import NAMES, own_backbone, scene, scenes

import labelfield
from labelfield import Segmenter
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
    assert loaded.summary() == light.summary()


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


@pytest.mark.parametrize(
    "options",
    [
        {"network": replace(SMALL, steps=(1, 1), weights=(0,))},
        {"network": replace(SMALL, fewest_pixels=10**5)},
        {"thorough": True},
    ],
    ids=["a network that is not trusted", "few labels", "thorough"],
)
def test_the_full_mixture_is_trained_instead(tmp_path, options):
    estimator = trained(tmp_path, **options)
    assert estimator.model_.extractor.size < 8
    assert miou(estimator.predict(IMAGE), TRUTH) > 0.7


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
