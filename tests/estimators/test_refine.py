import numpy as np
import pytest
from scenes import rough_scores, scene

from labelfield import InputError, refine

IMAGE, MASK = scene(0, (128, 160), noise=5)
SCORES = rough_scores(MASK)


def errors(labels):
    return np.mean(labels != MASK)


def test_it_mends_blotches_without_labels():
    assert errors(refine(IMAGE, SCORES)) < errors(SCORES.argmax(axis=0)) / 2


@pytest.mark.parametrize(
    "form",
    [np.log(SCORES) + 3, SCORES.astype(np.float16), np.moveaxis(SCORES, 0, 2), SCORES[None], [SCORES] * 2],
    ids=["logits", "float16", "channels last", "a batch of one", "two models"],
)
def test_the_form_of_the_scores_does_not_matter(form):
    assert np.mean(refine(IMAGE, form) != refine(IMAGE, SCORES)) < 1e-3


def test_coarse_scores_and_hard_masks_are_mended():
    coarse = SCORES.reshape(3, 32, 4, 40, 4).mean(axis=(2, 4))
    assert errors(refine(IMAGE, coarse)) < errors(coarse.argmax(axis=0).repeat(4, 0).repeat(4, 1))
    assert errors(refine(IMAGE, SCORES.argmax(axis=0))) < errors(SCORES.argmax(axis=0)) / 1.5


def test_one_channel_scores_the_second_of_two_classes():
    shares = refine(IMAGE, SCORES[1], probabilities=True)
    np.testing.assert_allclose(
        shares, refine(IMAGE, np.stack([1 - SCORES[1], SCORES[1]]), probabilities=True)
    )
    assert np.mean(shares.argmax(axis=2) == (MASK == 1)) > 0.97


def test_nan_is_refused():
    with pytest.raises(InputError, match="NaN"):
        refine(IMAGE, np.where(MASK == 2, np.nan, SCORES))
