"""A mask for each class or object, under the names and in the colours that users give them."""

import numpy as np
import pytest
from labelled_files import HEIGHT, WIDTH, indexed, named, photo, refusal, write

from labelfield import load_dataset


def square(left, side=6):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[4 : 4 + side, left : left + side] = 255
    return mask


CRACK, PORE = square(2), square(14)
TRUTH = np.where(CRACK, "crack", np.where(PORE, "pore", "background"))


@pytest.mark.parametrize(
    "names",
    [
        ("images/a.png", "crack_masks/a.png", "pore_labels/a.png"),
        ("a.png", "a_crack_mask.png", "a_pore_mask.png"),
        ("a.png", "a_mask_crack.png", "a_mask_pore.png"),
        ("images/a.png", "Groundtruths/1. crack/a.png", "Groundtruths/2. pore/a.png"),
    ],
)
def test_the_path_names_the_class(tmp_path, names):
    write(tmp_path, dict(zip(names, (photo(), CRACK, PORE), strict=True)))
    np.testing.assert_array_equal(named(load_dataset(tmp_path)), TRUTH)


@pytest.mark.parametrize(
    "saved",
    [
        lambda mask: 255 - mask,
        lambda mask: indexed(mask, [(255 - level,) * 3 for level in range(256)]),
        lambda mask: np.dstack([0 * mask] * 3 + [mask]),
    ],
    ids=["black on white", "inverted LUT", "black on transparent"],
)
def test_parts_that_are_marked_in_black(tmp_path, saved):
    write(tmp_path, {"images/a.png": photo(), "masks/crack/a.png": saved(CRACK)})
    write(tmp_path, {"masks/pore/a.png": saved(PORE)})
    np.testing.assert_array_equal(named(load_dataset(tmp_path)), TRUTH)
    (tmp_path / "masks/crack").rename(tmp_path / "masks/1")
    (tmp_path / "masks/pore").rename(tmp_path / "masks/2")
    [sample] = load_dataset(tmp_path).samples
    assert np.bincount(sample.read_objects().ravel())[1:].tolist() == [36, 36]


def test_a_split_whose_images_each_have_one_class(tmp_path):
    files = {"train/images/a.png": photo(), "train/masks/crack/a.png": CRACK, "train/masks/pore/a.png": PORE}
    write(tmp_path, files | {"test/images/b.png": photo(), "test/masks/pore/b.png": PORE})
    assert load_dataset(tmp_path, split="test").classes.names == ("background", "pore")


def test_one_large_nucleus_is_not_a_second_opinion_on_the_cell(tmp_path):
    for stem, side in (("a", 9), ("b", 3)):
        write(tmp_path, {f"images/{stem}.png": photo(), f"masks/cell/{stem}.png": square(2, 10)})
        write(tmp_path, {f"masks/nucleus/{stem}.png": square(2, side)})
    assert (named(load_dataset(tmp_path)) == "nucleus").sum() == 81
    (tmp_path / "masks/nucleus/b.png").unlink()
    assert "mostly overlap" in refusal(tmp_path)


def test_a_second_object_has_a_numbered_mask(tmp_path):
    files = {"a.png": photo(), "a_mask.png": CRACK, "b.png": photo(), "b_mask.png": CRACK}
    dataset = load_dataset(write(tmp_path, files | {"b_mask_1.png": PORE}))
    assert [sample.read_objects().max() for sample in dataset.samples] == [1, 2] and not dataset.skipped
