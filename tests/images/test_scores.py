import pickle

import cv2
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy.special import expit, softmax

from labelfield import InputError
from labelfield.images.opening import open_image, open_stack
from labelfield.images.scores import ScoreFolder, open_scores, open_stack_scores
from labelfield.images.tiles import Window

IMAGE = open_image(np.zeros((24, 36, 3), np.uint8))
LOGITS = np.random.default_rng(0).normal(0, 2, (5, 24, 36)).astype(np.float32)
SHARES = softmax(LOGITS, axis=0)
EXPECTED = np.moveaxis(SHARES, 0, 2)
LABELS = LOGITS.argmax(axis=0)

FORMS = {
    "probabilities": SHARES,
    "logits": LOGITS,
    "positive logits": LOGITS + 20,
    "log probabilities": np.log(SHARES),
    "float16": SHARES.astype(np.float16),
    "channels last": EXPECTED,
    "batch of one": LOGITS[None],
    "bytes": np.rint(255 * SHARES).astype(np.uint8),
    "percent": 100 * SHARES,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("class_count", [5, None])
def test_every_form_gives_the_same_probabilities(tmp_path, form, class_count):
    np.save(tmp_path / "a.npy", FORMS[form])
    for scores in (FORMS[form], tmp_path / "a.npy"):
        found = pickle.loads(pickle.dumps(open_scores(scores, IMAGE, class_count))).read()
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, EXPECTED, atol=0.008)


@pytest.mark.parametrize("size", [(6, 9), (7, 10), (24, 36), (48, 72), (16, 16)])
def test_resizing_matches_opencv_in_any_window(size):
    logits = np.random.default_rng(1).normal(0, 2, (*size, 3)).astype(np.float32)
    expected = softmax(cv2.resize(logits, (36, 24), interpolation=cv2.INTER_LINEAR), axis=2)
    source, window = open_scores(logits, IMAGE, 3), Window(5, 7, 19, 30)
    np.testing.assert_allclose(source.read(), expected, atol=1e-5)
    np.testing.assert_allclose(source.read(window), expected[window.slices], atol=1e-5)


@pytest.mark.parametrize("channel", [LOGITS[0], LOGITS[:1], expit(LOGITS[0])[..., None]])
def test_one_channel_scores_the_second_class(channel):
    np.testing.assert_allclose(open_scores(channel, IMAGE).read()[..., 1], expit(LOGITS[0]), atol=1e-5)


def test_hard_labels_leave_room_for_doubt(tmp_path):
    labels = LABELS.astype(np.uint8)
    labels[0] = 255
    Image.fromarray(labels).save(tmp_path / "a.png")
    for scores in (labels, labels.astype(np.float32), tmp_path / "a.png"):
        found = open_scores(scores, IMAGE).read()
        np.testing.assert_array_equal(found[1:].argmax(axis=2), LABELS[1:])
        np.testing.assert_allclose(found[0], 1 / 5, rtol=1e-5)
        assert found.min() > 0.01
    for binary in (LABELS > 2, (LABELS > 2) * np.uint8(255)):
        np.testing.assert_array_equal(open_scores(binary, IMAGE, 2).read().argmax(axis=2), LABELS > 2)


def test_infinite_logits_and_empty_pixels():
    logits, shares = LOGITS.copy(), SHARES.copy()
    logits[0], shares[:, 0] = -np.inf, 0
    found = open_scores(logits, IMAGE).read()
    np.testing.assert_allclose(found[..., 1:], np.moveaxis(softmax(LOGITS[1:], axis=0), 0, 2), atol=1e-5)
    np.testing.assert_allclose(open_scores(shares, IMAGE).read()[0], 1 / 5, rtol=1e-5)


@pytest.mark.parametrize(
    ("scores", "class_count", "message"),
    [
        (np.where(LOGITS > 6, np.nan, LOGITS), 5, "NaN"),
        (LOGITS, 4, "no axis of 4 classes"),
        (LOGITS.transpose(0, 2, 1), 5, "proportions"),
        (np.zeros((5, 5, 5)), 5, "first or last"),
        (LOGITS[0], 5, "one channel"),
        (LABELS, 3, "label 3"),
        (np.zeros((2, 5, 24, 36)), 5, "classes x height x width"),
    ],
)
def test_refusals(scores, class_count, message):
    with pytest.raises(InputError, match=message):
        open_scores(scores, IMAGE, class_count)


def test_folder_finds_scores_by_stem(tmp_path):
    tifffile.imwrite(tmp_path / "a.b.tif", SHARES, planarconfig="separate", photometric="minisblack")
    np.testing.assert_allclose(
        open_scores(ScoreFolder(tmp_path).find("a.b"), IMAGE).read(), EXPECTED, atol=1e-5
    )
    with pytest.raises(InputError, match=r"a\.npy"):
        ScoreFolder(tmp_path).find("a")


SERIES = np.random.default_rng(0).dirichlet([1] * 3, size=(2, 3, 10, 14)).astype(np.float32)
"""Time, depth, height, width and classes. There are as many classes as slices."""


@pytest.mark.parametrize("axis", [0, 2, 4])
@pytest.mark.parametrize("is_file", [False, True])
def test_scores_of_a_time_series_of_volumes(tmp_path, axis, is_file):
    stack, stored = open_stack(SERIES[..., 0], axes="TZYX"), np.moveaxis(SERIES, 4, axis)
    np.save(tmp_path / "a.npy", stored)
    scores = open_stack_scores(tmp_path / "a.npy" if is_file else stored, stack, 3)
    np.testing.assert_allclose([frame.read() for frame in scores.frames], SERIES, atol=1e-6)


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_coarse_scores_of_a_volume_are_those_of_its_slices(axis):
    volume, window = open_image(np.zeros((3, 20, 28)), axes="ZYX"), Window(1, 3, 5, 3, 17, 20)
    expected = np.array([open_scores(shares, volume.plane(0)).read() for shares in SERIES[0]])
    scores = open_scores(np.moveaxis(SERIES[0], 3, axis), volume)
    np.testing.assert_allclose(scores.read(window), expected[window.slices], atol=1e-6)


def test_volume_files_of_labels_and_of_classes(tmp_path):
    shares, volume = SERIES[0], open_image(SERIES[0], axes="ZYXC")
    tifffile.imwrite(tmp_path / "a.tif", shares.argmax(axis=3).astype(np.uint8), photometric="minisblack")
    np.testing.assert_array_equal(open_scores(tmp_path / "a.tif", volume).read().argmax(3), shares.argmax(3))
    nibabel.save(nibabel.Nifti1Image(shares.transpose(2, 1, 0, 3), np.eye(4)), tmp_path / "b.nii.gz")
    np.testing.assert_allclose(open_scores(ScoreFolder(tmp_path).find("b"), volume).read(), shares, atol=1e-6)
    with pytest.raises(InputError, match="3 slices, but"):
        open_scores(tmp_path / "a.tif", open_image(shares[:2], axes="ZYXC"))


@pytest.mark.parametrize("claim", ["images=3", "images=3\nslices=3", "images=3\nchannels=3"])
def test_a_page_for_each_class(tmp_path, claim):
    shares, options = SERIES[0, 0], {"metadata": None, "photometric": "minisblack"}
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(shares, 2, 0), description=f"ImageJ=1.53t\n{claim}\n", **options
    )
    np.testing.assert_allclose(open_scores(tmp_path / "a.tif", open_image(shares)).read(), shares, atol=1e-6)


def test_scores_under_a_mask_band_say_nothing(tmp_path):
    shares, valid = SERIES[0, 0], SERIES[0, 1, ..., 0] > 0.2
    place = rasterio.Affine.scale(2, -2)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 14, 10, 3, None, place, "float32") as file:
        file.write(np.moveaxis(shares, 2, 0))
        file.write_mask(valid)
    read = open_scores(tmp_path / "a.tif", open_image(shares)).read()
    np.testing.assert_allclose(read, np.where(valid[..., None], shares, 1 / 3), atol=1e-6)
