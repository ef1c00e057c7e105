"""Learning from a few dabs."""

from dataclasses import replace

import numpy as np
import pytest
from labelled_files import write
from scenes import NAMES, own_backbone, scene
from scipy import ndimage
from scipy.spatial.distance import cdist

import labelfield
from labelfield import InputError, Segmenter
from labelfield.annotations.loading import as_dataset
from labelfield.features.backbone import Backbone
from labelfield.features.gaps import fill_gaps
from labelfield.features.tokens import Tokens
from labelfield.images.source import ArraySource
from labelfield.models.mixture.strokes import expert_fitting, training
from labelfield.models.mixture.strokes.expert_fitting import Examples, fit_discriminant, fit_kernel_ridge
from labelfield.models.mixture.strokes.experts import MlpExpert
from labelfield.models.mixture.strokes.places import count_places, discount_thin, measure_widths
from labelfield.models.mixture.strokes.recognition import advice

SHAPE = (96, 120)


def dabs(mask, radius=2, count=4, seed=0):
    """Dabs on each class, cut to its shape."""
    rng, painted, (y, x) = np.random.default_rng(seed), np.full_like(mask, 255), np.indices(mask.shape)
    for label in np.unique(mask):
        depths = ndimage.distance_transform_edt(mask == label)
        for row, column in rng.choice(np.argwhere(depths >= min(4, depths.max())), count):
            painted[(np.hypot(y - row, x - column) <= radius) & (mask == label)] = label
    return painted


def fit(images, masks, features="filters", **parameters):
    return Segmenter(features=features, **parameters).fit(images, masks, classes=NAMES)


def fit_dabs(radius=2, **parameters):
    image, mask = scene(0, SHAPE)
    return fit([image], [dabs(mask, radius)], **parameters)


def miou(model):
    image, mask = scene(9, SHAPE)
    return model.evaluate([image], [mask]).miou


@pytest.fixture(scope="module")
def model():
    return fit_dabs()


@pytest.mark.parametrize("radius", [1, 2, 6])
def test_any_brush_gives_the_same_scale_and_the_right_areas(model, radius):
    own, (image, mask) = fit_dabs(radius), scene(9, SHAPE)
    assert own.model_.extractor.size == model.model_.extractor.size
    assert miou(own) > 0.9
    np.testing.assert_allclose(np.bincount(own.predict(image).ravel()), np.bincount(mask.ravel()), rtol=0.2)


def test_the_pretrained_backbone(pretrained):
    assert miou(fit_dabs(features="pretrained")) > 0.85


def test_a_backbone_with_one_map_and_its_saved_model(tmp_path):
    model, image = fit_dabs(features=own_backbone(tmp_path / "own.onnx")), scene(9, SHAPE)[0]
    assert miou(model) > 0.75
    model.save(tmp_path / "model.lf")
    loaded = labelfield.load(tmp_path / "model.lf")
    np.testing.assert_array_equal(loaded.predict_proba(image), model.predict_proba(image))


def test_a_network_joins_only_when_there_are_many_strokes(model):
    images, masks = zip(*(scene(seed, SHAPE) for seed in range(6)), strict=True)
    lines = [np.where(np.arange(SHAPE[0])[:, None] % 12 == 0, mask, 255).astype(np.uint8) for mask in masks]
    rich = fit(list(images), lines)
    assert isinstance(rich.model_.unary.experts[-1], MlpExpert)
    assert not any(isinstance(one, MlpExpert) for one in model.model_.unary.experts)
    assert miou(rich) > 0.9


@pytest.mark.parametrize("tile_side", [1000, 48])
def test_paint_is_honoured_on_its_own_image_alone_and_after_saving(tmp_path, tile_side):
    image, mask = scene(0, SHAPE)
    painted, wrong = dabs(mask), tuple(np.argwhere(ndimage.distance_transform_edt(mask == 0) > 8)[-1])
    painted[wrong] = 1
    model = fit([image], [painted])
    model.model_ = replace(model.model_, tile_side=tile_side, tile_margin=6)
    model.save(tmp_path / "model.lf")
    loaded = labelfield.load(tmp_path / "model.lf")
    labelling, is_painted = loaded.label(image), painted != 255
    np.testing.assert_array_equal(labelling.labels[is_painted], painted[is_painted])
    assert labelling.probabilities[wrong][1] == pytest.approx(1)
    other = image.copy()
    other[0, 0] += 1
    assert loaded.predict(other)[wrong] == 0


def test_thin_strokes_across_two_discs_leave_the_others_alone():
    y, x = np.indices((224, 224))
    mask = (np.hypot(y % 32 - 16, x % 32 - 16) < 11).astype(np.uint8)
    image = (60 + 90 * mask + np.random.default_rng(0).normal(0, 8, mask.shape)).astype(np.uint8)
    painted = dabs(mask, radius=4, count=2)
    painted[6:27, [16, 48]] = 0
    labels = fit([image], [painted]).predict(image)
    assert not labels[6:27, [16, 48]].any()
    assert np.mean(labels[32:] == mask[32:]) > 0.97


def test_smoothing_does_not_erase_discs_that_share_the_grounds_grey_levels():
    def discs(seed):
        rng, (y, x) = np.random.default_rng(seed), np.indices((192, 192))
        mask = (np.hypot(y % 64 - 32, x % 64 - 32) < 14).astype(np.uint8)
        ground = ndimage.gaussian_filter(rng.normal(size=mask.shape), 2)
        image = 128 + np.where(mask, rng.normal(0, 5, mask.shape), 40 * ground / ground.std())
        return image.clip(0, 255).astype(np.uint8), mask

    (image, mask), (other, truth) = discs(0), discs(1)
    model = Segmenter(features="filters", validate=False).fit([image], [dabs(mask, count=6)])
    assert model.evaluate([other], [truth]).miou > 0.7


def test_a_class_that_is_not_painted_is_never_predicted():
    image, mask = scene(0, SHAPE)
    painted = dabs(mask)
    painted[painted == 1] = 255
    model = fit([image], [painted])
    assert model.predict_proba(image)[..., 1].max() < 0.02
    assert set(np.unique(model.predict(image))) == {0, 2}


def test_paint_on_nodata_does_not_count():
    image, mask = scene(0, SHAPE)
    with pytest.raises(InputError, match="label"):
        fit([np.where(mask[..., None] > 0, np.nan, image).astype(np.float32)], [dabs(mask)])


def test_there_is_no_halo_along_nodata():
    image, mask = scene(0, SHAPE)
    model = fit([image.astype(np.float32)], [dabs(mask)])
    image, mask = scene(9, SHAPE)
    y, x = np.indices(SHAPE)
    missing = (y + x < 70) | (np.hypot(y - 60, x - 80) < 15)
    labels = model.predict(np.where(missing[..., None], np.nan, image).astype(np.float32))
    rim = ndimage.binary_dilation(missing, iterations=4) & ~missing
    assert np.mean(labels[rim] == mask[rim]) > 0.97


def test_a_gap_is_filled_with_its_mirror_image_or_else_its_rim():
    pixels = np.tile(np.arange(9.0), (4, 1))[..., None]
    np.testing.assert_array_equal(fill_gaps(pixels, pixels[..., 0] > 5)[2, :, 0], [0, 1, 2, 3, 4, 5, 4, 3, 2])
    missing = (pixels[..., 0] < 3) | (pixels[..., 0] > 4)
    np.testing.assert_array_equal(fill_gaps(pixels, missing)[2, :, 0], [3, 3, 4, 3, 4, 3, 4, 4, 4])


def test_unpainted_images_are_learned_from_within_a_budget(monkeypatch):
    image, mask = scene(0, SHAPE)
    others = (ArraySource(np.resize(image[mask == 0], image.shape)),) * 40
    dataset, seen = replace(as_dataset([image], [dabs(mask)]), unlabelled=others), []
    read = training.read_patches
    monkeypatch.setattr(training, "read_patches", lambda *given: seen.append(len(given[1])) or read(*given))
    monkeypatch.setattr(training, "_MOST_WHOLE_PATCHES", 6)
    model = Segmenter(features="filters").fit(dataset)
    assert seen == [6]
    assert model.model_.unary.frequencies[0, 1] == pytest.approx(np.mean(mask == 1) / 6, rel=0.2)


def test_a_tile_that_is_read_for_its_paint_alone_spares_the_backbone_and_changes_nothing(
    tmp_path, monkeypatch
):
    images, masks = zip(*(scene(seed, (540, 540)) for seed in range(6)), strict=True)
    painted, runs = [dabs(mask, count=1) for mask in masks], []
    backbone, feature_maps = own_backbone(tmp_path / "own.onnx"), Backbone.feature_maps
    monkeypatch.setattr(training, "_MOST_WHOLE_PATCHES", 1)
    monkeypatch.setattr(
        Backbone, "feature_maps", lambda *given, cache: runs.append(1) or feature_maps(*given)
    )

    def learned():
        runs.clear()
        return fit(images, painted, backbone, validate=False).model_.unary.experts, len(runs)

    experts, few = learned()
    monkeypatch.setattr(Tokens, "near", lambda tokens, wanted: tokens)
    expected, many = learned()
    assert few < many
    np.testing.assert_equal(list(map(vars, experts)), list(map(vars, expected)))


def test_unpainted_images_that_are_damaged_or_of_another_type_are_left_out(tmp_path, model):
    image, mask = scene(0, SHAPE)
    files = {"images/0.png": image, "masks/0.png": dabs(mask), "images/1.png": scene(1, SHAPE)[0]}
    write(tmp_path, files | {"images/2.tif": image * np.uint16(200), "classes.txt": "\n".join(NAMES)})
    damaged = tmp_path / "images/1.png"
    damaged.write_bytes(damaged.read_bytes()[:9000])
    own = Segmenter(features="filters").fit(tmp_path)
    np.testing.assert_array_equal(own.predict(scene(9, SHAPE)[0]), model.predict(scene(9, SHAPE)[0]))


def test_strokes_give_no_estimate_but_say_what_is_confused(model):
    assert model.model_.estimate is None
    assert "IoU " not in model.summary().replace("No estimate of IoU ", "")
    table = model.model_.strokes.recognised
    assert table.trace() == table.sum() > 6
    assert advice(np.array([[5, 0, 0], [3, 1, 0], [0, 0, 0]]), NAMES)[1:] == [
        "Of 9 strokes, 6 were recognised when held out.",
        "Paint more where disc is taken for ground (3 of 4).",
        "Paint at least two separate strokes of line.",
    ]


def test_a_held_out_stroke_is_not_seen():
    image = np.random.default_rng(0).integers(256, size=(*SHAPE, 3), dtype=np.uint8)
    painted = np.full(SHAPE, 255, np.uint8)
    painted[6::12, 6::12] = np.random.default_rng(1).integers(2, size=(8, 10))
    table = fit([image], [painted]).model_.strokes.recognised
    assert table.sum() == 80
    assert table.trace() < 55


@pytest.mark.parametrize("width", [1, 3])
def test_places_count_dabs_and_length_but_not_width(width):
    counts = np.zeros((40, 200, 2), np.float32)
    counts[10 : 10 + width, 10 : 10 + width, 0] = counts[25 : 25 + width, 20:170, 1] = 1
    line = 150 / (3 * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(count_places(counts).sum(axis=(0, 1)), [1, line], rtol=0.17)


def test_a_thin_line_counts_little_beside_dabs_but_in_full_among_its_like():
    cover = np.zeros((40, 60, 2), np.float32)
    cover[5:8, 5:8, 0], cover[20, 10:16, 0], cover[30, 10:50, 1] = 1, 0.4, 0.4
    places = count_places(cover)
    kept = discount_thin(places.reshape(-1, 2), measure_widths(cover).reshape(-1, 2)).reshape(cover.shape)
    assert kept[20].sum() < 0.05 * places[20].sum()
    np.testing.assert_allclose(kept[[6, 30]].sum(axis=(1, 2)), places[[6, 30]].sum(axis=(1, 2)), rtol=0.1)


def test_kernel_ridge_with_every_row_as_a_landmark_is_the_exact_regression():
    rng = np.random.default_rng(0)
    rows, asked = rng.normal(50, 1, (2, 12, 5)).astype(np.float32)
    targets = np.eye(3, dtype=np.float32)[np.arange(12) % 3]
    expert = fit_kernel_ridge("colour", Examples({"colour": rows}, targets), {"colour": asked}, width=1)

    def kernel(some):
        return np.exp(-cdist(some, rows, "sqeuclidean") / asked.var(axis=0).sum())

    exact = kernel(asked) @ np.linalg.solve(
        kernel(rows) + expert_fitting._RIDGE * np.eye(12), targets - 1 / 3
    )
    np.testing.assert_allclose(expert(asked), exact, atol=0.005)


def test_the_discriminant_is_bayes_rule_for_gaussians_of_one_covariance():
    rng, mixing = np.random.default_rng(0), np.array([[1, 0.8], [0, 1]])
    means, labels = np.array([[5, 5], [6, 5], [5, 7]]), np.arange(6000) % 3
    rows = (means[labels] + rng.normal(size=(6000, 2)) @ mixing).astype(np.float32)
    examples = Examples({"colour": rows}, np.eye(3, dtype=np.float32)[labels])
    bayes = cdist(rows, means, "mahalanobis", VI=np.linalg.inv(mixing.T @ mixing)).argmin(axis=1)
    assert np.mean(fit_discriminant("colour", examples, examples)(rows).argmax(axis=1) == bayes) > 0.97


@pytest.mark.parametrize("fades", [False, True])
def test_tiles_of_tokens_add_up_to_the_whole(tmp_path, fades):
    tokens = Tokens(Backbone.open(own_backbone(tmp_path / "own.onnx")), pitch=14, fades=fades)
    image = scene(0, SHAPE)[0]
    tiled = replace(tokens, most_tokens=0, tile_side=2).maps(image, cache=False)
    np.testing.assert_allclose(tiled, tokens.maps(image, cache=False), atol=1e-5)
