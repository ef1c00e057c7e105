import numpy as np
import pytest
import tifffile
from labelled_files import write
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


def test_where_a_hard_mask_says_nothing_the_surroundings_decide():
    holed = MASK.copy()
    holed[90:120, 20:60] = 255
    assert np.mean((refine(IMAGE, holed, class_count=5) == MASK)[90:120, 20:60]) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_an_empty_mask_stays_empty(seed):
    image, mask = scene(seed)
    assert not refine(image, np.zeros_like(mask)).any()


@pytest.mark.parametrize("scores", [SCORES, SCORES[1:2], MASK[None].astype(np.float32)])
@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_declared_nodata_and_masked_scores_say_nothing(scores, nodata, tmp_path):
    holed, path = scores.copy(), tmp_path / "scores.tif"
    holed[:, :8, :8] = nodata
    tags = [(42113, "s", 0, str(nodata))]
    tifffile.imwrite(path, np.moveaxis(holed, 0, 2).squeeze(), photometric=1, planarconfig=1, extratags=tags)
    for form in (path, np.ma.masked_array(holed, holed != scores)):
        assert np.mean(refine(IMAGE, form) != refine(IMAGE, scores)) < 0.005
    with pytest.raises(InputError, match=r"NaN|nodata"):
        refine(IMAGE, holed)


def test_a_mask_saved_as_rgb_is_read_if_grey_and_refused_if_painted(tmp_path):
    write(
        tmp_path,
        {
            "grey.png": np.dstack([MASK] * 3),
            "painted.png": np.uint8([0, 0, 0, 128, 0, 0, 9, 9, 250]).reshape(3, 3)[MASK],
        },
    )
    np.testing.assert_array_equal(refine(IMAGE, tmp_path / "grey.png"), refine(IMAGE, MASK))
    with pytest.raises(InputError, match="painted mask"):
        refine(IMAGE, tmp_path / "painted.png")


def test_one_channel_of_percentages_is_not_taken_for_logits():
    with pytest.raises(InputError, match="scale them"):
        refine(IMAGE, 100 * SCORES[1])
