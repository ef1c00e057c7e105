from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import labelfield
from labelfield.estimators.presets import HE_2006, OBJECTIVES, PRESETS

ANIMAL, GROUNDS = (120, 120, 120), [(40, 150, 40), (230, 230, 250)]


def scenes(count, seed):
    """A grey square on grass (class 1 on 0) or snow (3 on 2): only the context names the square."""
    rng, images, masks = np.random.default_rng(seed), [], []
    for index in range(count):
        square = np.zeros((32, 40), bool)
        top, left = rng.integers(2, 14, 2)
        square[top : top + 16, left : left + 20] = True
        image = np.where(square[..., None], ANIMAL, GROUNDS[index % 2]) + rng.normal(0, 3, (32, 40, 3))
        images.append(image.clip(0, 255).astype(np.uint8))
        masks.append((square + 2 * (index % 2)).astype(np.uint8))
    return images, masks


@pytest.fixture(scope="module", autouse=True)
def quick_preset():
    quick = replace(
        HE_2006,
        extractor=replace(HE_2006.extractor, superpixels=30),
        unary=replace(
            HE_2006.unary,
            classifier=replace(HE_2006.unary.classifier, steps=60, batch=64),
            gate=replace(HE_2006.unary.gate, steps=40),
        ),
        crf=replace(HE_2006.crf, steps=5),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "he2006", quick)
        yield


@pytest.fixture(scope="module")
def trained():
    return labelfield.Segmenter(preset="he2006", contexts=2).fit(*scenes(8, 0))


def test_the_gate_finds_the_context_that_names_the_square(trained):
    images, masks = scenes(4, 1)
    assert trained.score(images, masks) > 0.97
    shares = trained.model_.unary.frequencies
    assert sorted(shares[:, :2].sum(axis=1).round()) == [0, 1]


def test_boundary_probabilities_are_high_between_classes_and_low_within(trained):
    (image,), (mask,) = scenes(1, 2)
    scene = trained.model_.extractor.apply(image, trained.model_.scaling)
    ((pairs, cues),) = scene.edges
    labels = (
        np.bincount(scene.superpixels.numbers.ravel(), mask.ravel())
        / np.bincount(scene.superpixels.numbers.ravel())
        > 0.5
    )
    crossing, boundary = labels[pairs[:, 0]] != labels[pairs[:, 1]], 1 / (1 + np.exp(cues[0]))
    assert boundary.min() > 0.0999 and boundary.max() < 0.9001
    assert boundary[~crossing].mean() < 0.3 < 0.6 < boundary[crossing].mean()


def test_a_reloaded_model_predicts_the_same(trained, tmp_path):
    image = scenes(1, 3)[0][0]
    trained.save(tmp_path / "model")
    np.testing.assert_array_equal(
        labelfield.load(tmp_path / "model").predict_proba(image), trained.predict_proba(image)
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (20, 20)])
def test_tiny_and_constant_images_get_labels(trained, shape):
    probabilities = trained.predict_proba(np.zeros((*shape, 3), np.uint8))
    np.testing.assert_allclose(probabilities.sum(axis=2), np.ones(shape), atol=1e-5)


def test_validation_prefers_contexts_where_they_matter():
    assert (
        len(labelfield.Segmenter(preset="he2006", crf=False).fit(*scenes(16, 0)).model_.unary.frequencies)
        == 2
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_runs_on_one_partly_labelled_image(objective, monkeypatch):
    monkeypatch.setitem(OBJECTIVES, objective, Mock(wraps=OBJECTIVES[objective]))
    (image,), (mask,) = scenes(1, 0)
    partial = np.where(np.arange(40) % 20 < 12, mask, 255).astype(np.uint8)
    model = labelfield.Segmenter(preset="he2006", objective=objective).fit(image, partial)
    assert model.score(image, mask) > 0.9
    assert OBJECTIVES[objective].called


def test_an_unknown_objective_is_refused():
    with pytest.raises(labelfield.InputError, match="pseudo_likelihood"):
        labelfield.Segmenter(preset="he2006", objective="hinge").fit(*scenes(1, 0))


@pytest.mark.parametrize("bands", [1, 2, 5])
def test_the_last_band_is_used_however_many_there_are(bands):
    _, masks = scenes(12, 0)
    rng = np.random.default_rng(0)
    images = [rng.normal(1000, 5, (32, 40, bands)).astype(np.uint16) for _ in masks[::2]]
    for image, mask in zip(images, masks[::2], strict=True):
        image[mask == 1, -1] += 500
    assert (
        labelfield.Segmenter(preset="he2006").fit(images[1:], masks[2::2]).score(images[0], masks[0]) > 0.85
    )
