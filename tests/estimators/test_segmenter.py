from dataclasses import replace

import numpy as np
import pytest
from scenes import NAMES, rough_scores, scene, scenes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.validation import check_is_fitted

import labelfield
from labelfield import InputError, Segmenter
from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.decoder.base import SuperpixelDecoder

IMAGES, MASKS = scenes(range(6))
NEW_IMAGES, NEW_MASKS = scenes(range(10, 14))


def fit(images=IMAGES, masks=MASKS, **parameters):
    return Segmenter(features="filters", **parameters).fit(images, masks)


@pytest.fixture(scope="module")
def fitted():
    return Segmenter(features="filters").fit(IMAGES, MASKS, classes=NAMES)


def test_new_images_are_labelled_down_to_a_thin_line(fitted):
    evaluation = fitted.evaluate(NEW_IMAGES, NEW_MASKS)
    assert evaluation.names == NAMES
    assert evaluation.iou.min() > 0.9


def test_the_crf_and_the_decoder_beat_their_classifier_on_noisy_images():
    training, new = list(scenes(range(6), noise=60)), list(scenes(range(10, 14), noise=60))
    with_crf, without = (fit(*training, crf=crf) for crf in (True, False))
    # The filters already average this noise away, so the CRF alone gains no more than chance.
    assert with_crf.evaluate(*new).miou > without.evaluate(*new).miou - 0.005
    without.model_ = replace(without.model_, decoder=SuperpixelDecoder())
    assert with_crf.evaluate(*new).miou > without.evaluate(*new).miou + 0.01


def test_probabilities_agree_with_the_labels_and_are_calibrated():
    images, masks = scenes(range(10, 16), noise=90)
    model = fit(*scenes(range(8), noise=90))
    shares, labels = np.stack(model.predict_proba(images)), np.stack(model.predict(images))
    np.testing.assert_allclose(shares.sum(axis=3), 1, atol=1e-5)
    np.testing.assert_array_equal(shares.argmax(axis=3), labels)
    assert abs(shares.max(axis=3).mean() - np.mean(labels == masks)) < 0.02
    doubts = np.stack([found.uncertainty() for found in model.label(images)])
    assert doubts[labels != masks].mean() > 3 * doubts[labels == masks].mean()


def test_unlabelled_pixels_are_hidden_and_strokes_do_not_set_the_shares():
    image, mask = scene(0, (96, 120))
    strokes = np.full_like(mask, 255)
    strokes[::24] = mask[::24]
    strokes[(mask == 2) & (np.arange(120) < 90)] = 2
    assert fit([image], [strokes]).score(*scenes((10, 11), shape=(96, 120))) > 0.93


@pytest.mark.parametrize("preset", [None, "he2006"])
def test_a_seed_gives_one_file_at_any_thread_count_and_it_predicts_the_same(preset, tmp_path):
    for jobs in (1, 3):
        with labelfield.workers(jobs):
            model = Segmenter(preset, None if preset else "filters", seed=3).fit(IMAGES[:4], MASKS[:4])
        model.save(tmp_path / f"{jobs}.lf")
    assert (tmp_path / "1.lf").read_bytes() == (tmp_path / "3.lf").read_bytes()
    reloaded = labelfield.load(tmp_path / "1.lf")
    assert reloaded.get_params() == model.get_params()
    np.testing.assert_array_equal(reloaded.predict_proba(NEW_IMAGES[0]), model.predict_proba(NEW_IMAGES[0]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image[..., 0],
        lambda image: image.astype(np.uint16) * 9 + 20_000,
        lambda image: image / 1e6 - 1e-3,
        lambda image: np.dstack([np.zeros((*image.shape[:2], 5), np.uint8), image]),
    ],
    ids=["grey", "16-bit", "small floats", "the last of 8 bands"],
)
def test_other_kinds_of_image(convert):
    model = fit(list(map(convert, IMAGES)))
    assert model.score(list(map(convert, NEW_IMAGES)), NEW_MASKS) > 0.95


def test_an_image_with_other_bands_is_refused(fitted):
    with pytest.raises(InputError, match="2 band"):
        fitted.predict(NEW_IMAGES[0][..., :2])


def test_without_the_crf_boundaries_still_follow_the_image():
    model = fit(crf=False).model_
    assert model.crf is None
    assert model.decoder.correction is not None


def test_the_estimate_is_of_what_predict_gives_even_for_a_class_of_lone_pixels():
    def dotted(seed):
        rng, mask = np.random.default_rng(seed), np.zeros((128, 128), np.uint8)
        mask[:, 64:] = 1
        mask[tuple(rng.integers(5, 123, (2, 15)))] = 2
        return (np.take([60, 110, 240], mask) + rng.normal(0, 3, mask.shape)).astype(np.uint8), mask

    images, masks = map(list, zip(*map(dotted, range(6)), strict=True))
    model = fit(images[:4], masks[:4])
    found = model.evaluate(images[4:], masks[4:])
    assert found.iou.min() > 0.9
    assert Agreement(model.model_.estimate.final).miou == pytest.approx(found.miou, abs=0.03)


def test_many_classes_are_learned():
    colours = (10 + 58 * np.indices((5, 5, 5)).reshape(3, -1).T).astype(np.uint8)
    cells = (np.random.default_rng(seed).permutation(256).reshape(16, 16) % 120 for seed in range(11))
    masks = [one.repeat(16, 0).repeat(16, 1).astype(np.uint8) for one in cells]
    model = Segmenter(features="filters", validate=False)
    model.fit([colours[mask] for mask in masks[1:]], masks[1:], classes=list(map(str, range(120))))
    assert model.score(colours[masks[0]], masks[0]) > 0.95


@pytest.mark.parametrize(
    ("preset", "objective", "inference"),
    [(None, "likelihood", "belief_propagation"), ("he2006", "marginal", "mean_field")],
)
def test_a_model_predicts_with_the_inference_that_trained_it(preset, objective, inference):
    model = Segmenter(preset, None if preset else "filters", objective=objective, validate=False)
    assert model.fit(IMAGES[:2], MASKS[:2]).model_.crf.inference == inference
    assert model.score(NEW_IMAGES[0], NEW_MASKS[0]) > 0.85


def test_a_pile_of_grey_images_is_one_to_fit_and_to_predict():
    pile, masks = np.stack(IMAGES)[..., 0], np.stack(MASKS)
    assert np.mean(np.equal(fit(pile, masks, validate=False).predict(pile), masks)) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2)])
def test_slivers_are_labelled(fitted, shape):
    assert (
        fitted.predict(np.full((*shape, 3), (100, 110, 100), np.uint8)).tolist() == np.zeros(shape).tolist()
    )


def test_one_training_image_is_enough():
    assert fit(IMAGES[:1], MASKS[:1]).score(NEW_IMAGES, NEW_MASKS) > 0.95


def test_a_class_seen_once_is_kept():
    images, masks = [image.copy() for image in IMAGES], [mask.copy() for mask in MASKS]
    images[2][:9, :9], masks[2][:9, :9] = (250, 250, 20), 3
    assert np.mean(fit(images, masks).predict(images[2])[:9, :9] == 3) > 0.9


def test_constant_and_one_pixel_images_train():
    constant = fit([np.zeros((20, 20), np.uint16)], [np.eye(20, dtype=np.uint8)])
    assert np.isfinite(constant.predict_proba(np.zeros((9, 9), np.uint16))).all()
    dots = [np.full((1, 1, 3), value, np.uint8) for value in (0, 255)]
    assert np.ravel(fit(dots, [np.array([[0]]), np.array([[1]])]).predict(dots)).tolist() == [0, 1]


@pytest.mark.parametrize(("value", "cause"), [(255, "no label"), (1, "at least two")])
def test_too_few_labels_are_refused(value, cause):
    with pytest.raises(InputError, match=cause):
        fit(IMAGES[:1], [np.full_like(MASKS[0], value)])


def test_a_class_that_a_mirror_would_swap_is_learned():
    def half_lit(seed):
        x = np.indices((48, 96))[1] + seed
        rising = x // 24 % 2
        ramps = 40 + 25 * np.where(rising, x % 8, 7 - x % 8)
        return ramps.astype(np.uint8), rising.astype(np.uint8)

    images, masks = map(list, zip(*map(half_lit, range(5)), strict=True))
    assert fit(images[:4], masks[:4]).score(images[4:], masks[4:]) > 0.9


def test_scribbles_on_an_image_that_is_mostly_nodata():
    image, mask = scene(0, (96, 120))
    strokes = np.where(np.arange(96)[:, None] % 24 == 0, mask, 255).astype(np.uint8)
    holed = np.pad(image.astype(np.float32), ((0, 0), (0, 360), (0, 0)), constant_values=np.nan)
    model = fit([holed], [np.pad(strokes, ((0, 0), (0, 360)), constant_values=255)])
    labels = model.predict(holed)
    assert (labels[:, 120:] == 255).all()
    assert np.mean(labels[:, :120] == mask) > 0.9


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_masked_arrays_keep_their_masks(dtype):
    right = np.indices(MASKS[0].shape)[1] >= 40
    images = [
        np.ma.masked_equal(np.where(np.eye(64, 80)[..., None], -9999, one.astype(dtype)), -9999)
        for one in IMAGES
    ]
    model = fit(images, [np.ma.masked_array(mask * ~right, right) for mask in MASKS])
    labels = model.predict(images[0])
    np.testing.assert_array_equal(labels == 255, np.eye(64, 80))
    assert np.mean(labels[right] == MASKS[0][right]) > 0.95


def test_scikit_learn_selects_models():
    model = Segmenter(features="filters", validate=False)
    assert cross_val_score(model, IMAGES[:4], MASKS[:4], cv=2).min() > 0.9
    search = GridSearchCV(model, {"crf": [False, True]}, cv=2).fit(IMAGES[:4], MASKS[:4])
    check_is_fitted(search.best_estimator_)
    assert search.score(NEW_IMAGES, NEW_MASKS) > 0.9
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_scikit_learn_can_clone_it(fitted):
    copy = clone(fitted)
    assert copy.get_params() == fitted.get_params()
    with pytest.raises(AttributeError, match="not fitted"):
        copy.predict(IMAGES[0])


def test_learning_on_outside_scores_mends_them_and_ignores_useless_ones():
    def both(masks):
        return [(rough_scores(mask, n), rough_scores(mask[::-1], n)) for n, mask in enumerate(masks)]

    model = Segmenter().fit(IMAGES, MASKS, scores=both(MASKS))
    errors = np.mean([scores.argmax(axis=0) for scores, _ in both(NEW_MASKS)] != np.stack(NEW_MASKS))
    assert 1 - model.score(NEW_IMAGES, NEW_MASKS, scores=both(NEW_MASKS)) < errors / 3
    with pytest.raises(InputError, match="2 external model"):
        model.predict(NEW_IMAGES[0])


def test_a_volume_is_labelled_along_its_axes(fitted):
    labels = fitted.predict(np.stack(NEW_IMAGES), axes="ZYXC")
    np.testing.assert_array_equal(labels, fitted.predict(NEW_IMAGES))


def test_objects_leave_out_specks_smaller_than_the_labels_show():
    def squares(*sides):
        mask = np.zeros((140, 200), np.uint8)
        for left, side in zip((10, 140), sides, strict=False):
            mask[20 : 20 + side, left : left + side] = 1
        return (60 + 120 * mask + np.random.default_rng(0).normal(0, 5, mask.shape)).astype(np.uint8), mask

    model = fit(*map(list, zip(squares(100), squares(110), squares(105), strict=True)))
    image, _ = squares(100, 20)
    numbers = [model.objects(image, min_size=size).numbers for size in (100, None)]
    assert [(found[70, 60] > 0, found[30, 150] > 0) for found in numbers] == [(True, True), (True, False)]
