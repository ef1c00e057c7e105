import numpy as np
import pytest
from stand_in import BrightestBand, blotches, prepared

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
