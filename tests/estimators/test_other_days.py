"""Images that differ from the training images in exposure, pixel size or content."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import NAMES, own_backbone, scene, scenes

import labelfield
from labelfield import InputError, Segmenter
from labelfield.annotations.loading import as_dataset
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.mixture.decoder.network import NetworkDecoder
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.training import fit_mixture
from labelfield.models.rescaling import at_one_scale

IMAGE, TRUTH = scene(50)


def miou(labels, truth=TRUTH):
    return Agreement(confusion(truth, labels, 3)).miou


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.lf"
    Segmenter(features="filters").fit(*scenes(range(4)), classes=NAMES, spacing="2um").save(path)
    return labelfield.load(path)


@pytest.mark.parametrize(
    "changed", [0.6 * IMAGE, (IMAGE + IMAGE.mean(axis=(0, 1))) / 2], ids=["darker", "flatter"]
)
def test_another_exposure_costs_little(model, changed):
    assert miou(model.predict(changed.astype(np.uint8))) > miou(model.predict(IMAGE)) - 0.06


def test_brightness_that_is_the_signal_is_not_varied_away():
    rng = np.random.default_rng(0)
    fields = [rng.normal(level, 3, (40, 40)).astype(np.uint8) for level in (100, 125) * 5]
    masks = [np.full((40, 40), number % 2, np.uint8) for number in range(10)]
    assert Segmenter(features="filters").fit(fields[:8], masks[:8]).score(fields[8:], masks[8:]) > 0.99


def test_a_finer_image_is_labelled_at_the_models_scale(model):
    fine = IMAGE.repeat(4, axis=0).repeat(4, axis=1)
    labels = model.predict(fine, spacing="500nm")
    assert labels.shape == fine.shape[:2]
    binned = cv2.resize(fine.astype(np.float32), IMAGE.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert np.mean(labels[1::4, 1::4] == model.predict(binned.astype(np.uint8))) > 0.97


def test_size_alone_tells_classes_apart_at_any_pixel_size():
    def discs(seed, zoom=1):
        rng, (y, x) = np.random.default_rng(seed), (np.indices((96 * zoom,) * 2) + 0.5) / zoom
        mask = np.zeros(y.shape, np.uint8)
        for row, column in np.ndindex(3, 3):
            label, centre = rng.integers(1, 3), 16 + 32 * np.array([row, column]) + rng.uniform(-3, 3, 2)
            mask[np.hypot(y - centre[0], x - centre[1]) < 5.5 * label] = label
        return rng.normal(60 + 100 * (mask > 0), 3).astype(np.uint8), mask

    images, masks = map(list, zip(*map(discs, range(6)), strict=True))
    model, (image, truth) = Segmenter(features="filters").fit(images, masks, spacing="1um"), discs(9, zoom=2)
    assert miou(model.predict(image, spacing="0.5um"), truth) > 0.8 > 0.7 > miou(model.predict(image), truth)


def test_an_absurd_pixel_size_is_refused(model):
    with pytest.raises(InputError, match="2 mm are too unlike the training images' of 2 µm"):
        model.predict(IMAGE, spacing="2mm")


def test_an_unlabelled_overview_is_left_out_of_training():
    near, far = (as_dataset([IMAGE], [TRUTH], spacing=size).samples[0].image for size in ("4um", "2mm"))
    dataset = replace(as_dataset([IMAGE], [TRUTH], spacing="2um"), unlabelled=(near, far))
    (kept,) = at_one_scale(dataset)[0].unlabelled
    assert kept.grid == tuple(2 * side for side in TRUTH.shape)


def test_only_an_image_unlike_those_of_training_is_unfamiliar(model):
    empty = np.random.default_rng(0).normal((100, 110, 100), 12, IMAGE.shape).astype(np.uint8)
    stripes = np.ascontiguousarray(
        np.broadcast_to(np.arange(80, dtype=np.uint8)[:, None] // 3 % 2 * 200, IMAGE.shape)
    )
    usual, blank, strange = (found.novelty for found in model.label([IMAGE, empty, stripes]))
    assert max(usual, blank) < 1 < strange


def test_the_summary_gives_each_classes_figures_and_the_image_with_the_wrong_mask():
    images, masks = scenes(range(8))
    masks[5] = masks[5][::-1]
    model = Segmenter(features="filters").fit(images, masks, classes=NAMES)
    lines, table = model.summary().splitlines(), model.model_.estimate.final
    assert lines[4].split() == [
        "disc",
        "IoU",
        f"{table[1, 1] / (table[1].sum() + table[:, 1].sum() - table[1, 1]):.1%},",
        "area",
        f"{table[:, 1].sum() / table[1].sum() - 1:+z.0%}",
    ]
    assert lines[-1].startswith(f"Worst images: {as_dataset(images, masks).samples[5].stem} (")


def test_the_network_sharpens_outlines_and_survives_saving(tmp_path):
    extractor = GridSettings(str(own_backbone(tmp_path / "own.onnx")))
    decoder = NetworkSettings(widths=((16,),) * 4, steps=(40, 30), batch=2, fewest_pixels=0)
    estimator, data = Segmenter(), as_dataset(*scenes(range(4), shape=(128, 160), noise=30))
    estimator.model_ = fit_mixture(
        data, MixtureSettings(extractor, decoder=decoder), np.random.default_rng(0)
    )
    assert isinstance(estimator.model_.decoder, NetworkDecoder)
    image, truth = scene(50, shape=(125, 163), noise=30)
    labels = estimator.predict(image)
    estimator.save(tmp_path / "model.lf")
    np.testing.assert_array_equal(labelfield.load(tmp_path / "model.lf").predict(image), labels)
    vars(estimator.model_)["decoder"] = estimator.model_.decoder.base
    assert miou(labels, truth) > miou(estimator.predict(image), truth)


def test_tokens_that_add_nothing_are_spaced_widely(tmp_path):
    extractor = (
        Segmenter(features=own_backbone(tmp_path / "own.onnx")).fit(*scenes(range(4))).model_.extractor
    )
    assert extractor.tokens.pitch >= 6 > (IMAGE[..., 0].size / 450) ** 0.5
