from dataclasses import replace

import numpy as np
import pytest
from skimage.measure import label as connected_components
from stand_in import BrightestBand, NotBlack, NotBlackLabeller, Raster, blobs, blotches, prepared

from labelfield.classes import UNLABELLED
from labelfield.images.opening import open_image
from labelfield.images.scores import open_scores
from labelfield.models.labelling import Labelling
from labelfield.pipeline.tiled import label_image


@pytest.mark.parametrize("shape", [(64, 64), (65, 1), (150, 201)])
def test_tiles_with_enough_margin_equal_the_whole(shape):
    source, model = open_image(blotches(*shape)), BrightestBand()
    coarse = np.random.default_rng(0).normal(size=(3, 20, 20))
    for scores in ([], [open_scores(coarse, source, 3)]):
        tiled = label_image(prepared(model, source, scores), probabilities=True)
        whole = model.label(source, scores=scores, probabilities=True)
        np.testing.assert_array_equal(tiled.labels, whole.labels)
        np.testing.assert_allclose(tiled.probabilities, whole.probabilities, atol=1e-6)


def test_tiles_of_nodata_never_reach_the_model(monkeypatch):
    pixels = blotches(128, 128)
    pixels[:70] = 0
    source, windows, label = open_image(pixels), [], BrightestBand.label
    source.nodata = 0
    monkeypatch.setattr(
        BrightestBand, "label", lambda *args, **kw: windows.append(args[2]) or label(*args, **kw)
    )
    labels = label_image(prepared(BrightestBand(), source)).labels
    np.testing.assert_array_equal(labels == UNLABELLED, pixels[..., 0] == 0)
    assert [window.top for window in windows] == [60, 60]


def test_tiles_that_disagree_fade_into_each_other():
    class Opinionated(BrightestBand):
        def label(self, source, window, **_):
            shares = np.tile(
                np.float32([0.8, 0.1, 0.1] if window.left else [0.1, 0.1, 0.8]), (*window.shape, 1)
            )
            return Labelling(shares.argmax(axis=2).astype(np.uint8), shares)

    found = label_image(prepared(Opinionated(tile_margin=20), open_image(blotches(128, 128))), True)
    labels, shares = found.labels, found.probabilities
    assert np.abs(np.diff(shares, axis=1)).max() == pytest.approx(0.7 / 20, rel=1e-4)
    np.testing.assert_allclose(shares.sum(axis=2), 1, rtol=1e-6)
    np.testing.assert_array_equal(labels, shares.argmax(axis=2))


def test_uncertainty_is_one_minus_the_lead():
    shares = np.array([[[1, 0, 0], [0.1, 0.45, 0.45], [0.2, 0.1, 0.7], [0.4, 0.3, 0.3]]], np.float32)
    labelling = Labelling(np.array([[0, 1, 2, UNLABELLED]], np.uint8), shares)
    np.testing.assert_allclose(labelling.uncertainty(), [[0, 1, 0.5, 0]], atol=1e-6)


def test_a_volume_fades_along_every_axis(monkeypatch):
    def label(self, window, probabilities):
        shares = np.float32([0.9, 0.1] if np.count_nonzero(window.start) % 2 else [0.1, 0.9])
        return Labelling(
            np.full(window.shape, shares.argmax(), np.uint8), np.tile(shares, (*window.shape, 1))
        )

    monkeypatch.setattr(NotBlackLabeller, "label", label)
    model = NotBlack((16, 32, 32), (4, 8, 16), labels_volumes=True)
    whole = label_image(prepared(model, Raster(np.zeros((32, 64, 64), np.uint8))), probabilities=True)
    steps = [np.abs(np.diff(whole.probabilities, axis=axis)).max() for axis in range(3)]
    assert steps == pytest.approx([0.8 / 4, 0.8 / 8, 0.8 / 16], rel=1e-4)
    np.testing.assert_allclose(whole.probabilities.sum(axis=-1), 1, rtol=1e-6)
    np.testing.assert_array_equal(whole.labels, whole.probabilities.argmax(axis=-1))


@pytest.mark.parametrize("shape", [(100, 130), (40, 50, 60)])
def test_objects_that_cross_tiles_are_whole_and_those_that_touch_stay_apart(shape):
    grey = (blobs(shape, 0, 3) + 2 * blobs(shape, 1, 3)).astype(np.uint8)
    objects = label_image(prepared(NotBlack(finds_objects=True), Raster(grey))).objects
    expected = connected_components(grey, connectivity=1)
    pairs = np.unique(np.stack([objects.ravel(), expected.ravel()]), axis=1)
    assert pairs.shape[1] == len(np.unique(objects)) == expected.max() + 1


def test_a_disagreement_of_one_pixel_merges_nothing(monkeypatch):
    def label(self, window, probabilities):
        border = 12 if window.left else 11  # Between an upper and a lower object, which both cross the cut.
        objects = 1 + (np.indices(window.shape)[0] >= border)
        return replace(Labelling.blank(window.shape, 2, True), objects=objects)

    monkeypatch.setattr(NotBlackLabeller, "label", label)
    objects = label_image(prepared(NotBlack(finds_objects=True), Raster(np.ones((24, 48), np.uint8)))).objects
    assert objects[0, 0] == objects[0, -1] != objects[-1, 0] == objects[-1, -1]


def test_novelty_is_pooled_by_area():
    grey = np.zeros((24, 72), np.uint8)
    grey[:, :24] = 240
    assert label_image(prepared(NotBlack(tile_margin=0), Raster(grey))).novelty == pytest.approx(0.8)
