"""Finding the masks, their images and their splits."""

import numpy as np
import pytest
import tifffile
from labelled_files import named, photo, refusal, stripe_names, stripes, write

from labelfield import load_dataset

MASK = stripes(0, 1)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("img/{}.jpg", "GT/{}_gt.png"),
        ("raw/Image_{}.png", "ground truth/Label_{}.tif"),
        ("images/a{}.jpg", "masks/a{}.jpg.png"),
        ("images/a{}.png", "labels/a{}_L.png"),
        ("train/{}_sat.jpg", "train/{}_mask.png"),
        ("cells{}.tif", "cells{}_masks.tif"),
        ("{}_img.tif", "{}_masks.tif"),
        ("a{}.jpg", "a{}.png"),
        ("a{}.png", "masks/a{}.png"),
        ("a{}.tif", "a{}.png"),
        ("a{}.ome.tif", "a{}_Simple Segmentation.tif"),
        ("images/{:02}.tif", "masks/labels{:08}.png"),
        ("images/t{:03}.tif", "gt/man_seg{}.tif"),
        ("images/my a{}.png", "masks/0a1b2c3d-my_a{}.png"),
        ("Tile {}/images/part.jpg", "Tile {}/masks/part.png"),
        ("images/frame_{}/0.png", "masks/frame_{}/0.png"),
        ("case{}/img.png", "case{}/label.png"),
        ("crack-segmentation/a{}.png", "crack-segmentation/a{}_mask.png"),
        ("train_images/img/{}.png", "train_masks/img/{}.png"),
        ("leftImg8bit/train/ulm/{}_leftImg8bit.png", "gtFine/train/ulm/{}_gtFine_labelIds.png"),
        ("images/Forêt{}.png", "masks/fore\u0302t{}.PNG"),
    ],
)
def test_each_mask_finds_its_own_image(tmp_path, image, mask):
    for number in (1, 2, 11):
        write(tmp_path, {image.format(number): photo(), mask.format(number): stripes(0, number)})
    dataset = load_dataset(tmp_path)
    found = {sample.image.path: named(dataset, index)[0, -1] for index, sample in enumerate(dataset.samples)}
    assert found == {tmp_path / image.format(number): str(number) for number in (1, 2, 11)}
    assert len({sample.stem for sample in dataset.samples}) == 3


def test_names_that_do_not_pair_are_told(tmp_path):
    write(tmp_path, {f"x/{n}.png": photo() for n in (0, 1)} | {f"y/man{n}.png": MASK for n in (1, 2)})
    message = refusal(tmp_path / "y", images=tmp_path / "x")
    assert "man1.png, man2.png" in message and "0.png, 1.png" in message and "--images" not in message


def test_unlabelled_images_of_the_split_are_kept(tmp_path):
    write(tmp_path, {f"{split}/images/{stem}.png": photo() for split in ("train", "test") for stem in "abc"})
    write(tmp_path, {"train/masks/a.png": MASK, "test/masks/a.png": MASK, "train/images/c.png": b"junk"})
    assert [image.path for image in load_dataset(tmp_path).unlabelled] == [tmp_path / "train/images/b.png"]


@pytest.mark.parametrize("orientation", [3, 6])
def test_an_orientation_tag_does_not_part_a_mask_from_its_image(tmp_path, orientation):
    write(tmp_path, {"a_mask.tif": MASK})
    tifffile.imwrite(tmp_path / "a.tif", MASK * 200, extratags=[(274, "H", 1, orientation)])
    [sample] = load_dataset(tmp_path).samples
    np.testing.assert_array_equal(sample.image.read()[..., 0], sample.read_mask() * 200)


def test_panoptic_pictures_are_not_masks(tmp_path):
    write(tmp_path, {"images/a.png": photo(), "annotations/panoptic_train/a.png": MASK})
    assert "panoptic" in refusal(write(tmp_path, {"annotations/panoptic_train.json": {"images": []}}))


def test_splits_are_found_and_chosen(tmp_path):
    for split, value in (("Training", 1), ("valid", 2)):
        write(tmp_path, {f"images/{split}/a.png": photo(), f"masks/{split}/a.png": stripes(0, value)})
    write(tmp_path, {"images/test/a.png": photo()})
    train, val = load_dataset(tmp_path), load_dataset(tmp_path, split=("test", "val"))
    assert (train.split, val.split, train.splits) == ("train", "val", ("train", "val"))
    assert (stripe_names(train, 2), stripe_names(val, 2)) == (["0", "1"], ["0", "2"])
    assert train.classes == val.classes
    assert val.samples[0].image.path.parent.name == "valid"
    assert len(load_dataset(tmp_path, split="all")) == 2
    assert "choose from train, val" in refusal(tmp_path, split="test")


def test_lists_give_splits(tmp_path):
    files = {f"images/{stem}.png": photo() for stem in "abc"} | {f"masks/{stem}.png": MASK for stem in "abc"}
    write(tmp_path, files | {"train.txt": "\ufeffa\r\n\r\nimages\\b.png\r\n", "val.txt": "c"})
    assert [sample.stem for sample in load_dataset(tmp_path).samples] == ["a", "b"]


def test_a_mask_never_takes_another_splits_image(tmp_path):
    write(tmp_path, {"train/masks/a.png": MASK, "test/images/a.png": photo(), "test/masks/a.png": MASK})
    assert "--images" in refusal(tmp_path)


def test_labels_and_images_from_elsewhere(tmp_path):
    files = {"train/images/a.png": photo(), "train/masks/a.png": MASK, "strokes/a.png": stripes(255, 1, 0)}
    write(tmp_path, files | {"classes.txt": "sea\nland\n"})
    images, strokes = tmp_path / "train/images", tmp_path / "strokes"
    for dataset in (
        load_dataset(images, labels=strokes),
        load_dataset(tmp_path, labels=strokes),
        load_dataset(strokes, images=images),
        load_dataset(images / "a.png", labels=strokes / "a.png"),
    ):
        assert stripe_names(dataset, 3) == ["", "land", "sea"]


def test_an_export_with_no_pictures_names_the_option(tmp_path):
    write(tmp_path, {"export/SegmentationClass/a.png": MASK, "shots/a.jpg": photo()})
    write(tmp_path, {"export/SegmentationObject/a.png": stripes(3, 4)})
    assert "--images" in refusal(tmp_path / "export")
    assert load_dataset(tmp_path / "export", images=tmp_path / "shots").classes.names == ("0", "1")


def test_what_is_left_out_is_told(tmp_path):
    files = {"images/a.png": photo(), "images/b.png": photo(), "masks/a.png": MASK, "masks/c.png": MASK}
    dataset = load_dataset(write(tmp_path, files | {"scribbles/a.png": stripes(255, 1)}))
    assert dataset.skipped == ("labels whose image is missing (1): c.png", "images with no labels (1): b.png")
    assert any("scribbles/" in decision for decision in dataset.decisions)


def test_every_problem_is_reported_at_once(tmp_path):
    write(tmp_path, {f"images/{stem}.png": photo() for stem in "abcdef"} | {"classes.txt": "x\ny"})
    write(tmp_path, {f"masks/{stem}.png": MASK for stem in "abcdef"})
    write(tmp_path, {"masks/a.png": MASK[1:], "masks/b.png": stripes(0, 1, 7), "masks/c.png": b"junk"})
    write(tmp_path, {"images/d.png": (tmp_path / "images/d.png").read_bytes()[:-99]})
    write(tmp_path, {"images/e.png": photo()[..., :2]})
    files = [line.partition(":")[0] for line in refusal(tmp_path).replace(f"{tmp_path}/", "").splitlines()]
    assert files == ["images/d.png", "images/e.png", "masks/a.png", "masks/b.png", "masks/c.png"]


def test_two_masks_for_one_image_are_refused(tmp_path):
    write(tmp_path, {"images/a.png": photo(), "masks/cat/a.png": MASK, "masks/dog/a.png": MASK})
    assert "more than once" in refusal(tmp_path)


def test_grey_jpegs_join_colour_photographs(tmp_path):
    files = {
        "images/a.jpg": photo()[..., 0],
        "images/b.jpg": photo(),
        "masks/a.png": MASK,
        "masks/b.png": MASK,
    }
    assert [sample.image.read().shape[2] for sample in load_dataset(write(tmp_path, files)).samples] == [3, 3]


def test_pages_are_channels_or_slices_as_told(tmp_path):
    pages = np.stack([photo(seed)[..., 0] for seed in range(5)])
    write(tmp_path, {"images/a.tif": pages, "masks/a.tif": MASK})
    assert "--axes" in refusal(tmp_path)
    assert load_dataset(tmp_path, axes="CYX").samples[0].image.shape[2] == 5
    masks = np.stack([MASK * 0 + 255, MASK, 1 - MASK, MASK, MASK])
    tifffile.imwrite(tmp_path / "masks/a.tif", masks)
    samples = load_dataset(tmp_path, axes="ZYX").planes().samples
    assert [sample.stem for sample in samples] == ["a_2", "a_3", "a_4", "a_5"]
    np.testing.assert_array_equal([sample.read_mask() for sample in samples], masks[1:])
    np.testing.assert_array_equal(samples[1].image.read()[..., 0], pages[2])


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("a_seg.npy", b"\x93NUMPY", "pickles"),
        ("a.png.labeling", "{}", "Labkit"),
        ("project.qpproj", "{}", "GeoJSON"),
        ("via.json", {"_via_settings": {}}, "export COCO"),
        ("a.xml", "<ASAP_Annotations/>", "GeoJSON"),
        ("annotations.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("masks/task-4-annotation-1-by-4-brush-kelp-0.png", MASK, "export JSON"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_a_remedy(tmp_path, name, content, remedy):
    assert remedy in refusal(write(tmp_path, {"images/a.png": photo(), name: content}))


def test_a_link_back_up_ends(tmp_path):
    write(tmp_path, {"images/a.png": photo(), "masks/a.png": MASK})
    (tmp_path / "images/loop").symlink_to(tmp_path)
    assert len(load_dataset(tmp_path)) == 1


@pytest.mark.parametrize(
    ("image", "mask"), [("a.png", "Mask of a.png"), ("a.png", "a-labelled.png"), ("a.jfif", "a_mask.pnm")]
)
def test_more_names_that_tools_give(tmp_path, image, mask):
    [sample] = load_dataset(write(tmp_path, {image: photo(), mask: MASK})).samples
    np.testing.assert_array_equal(sample.read_mask(), MASK)


def test_numbers_of_which_only_some_are_spelt_alike(tmp_path):
    files = {"images/9.png": photo(), "images/10.png": photo(), "masks/labels10.png": MASK}
    assert len(load_dataset(write(tmp_path, files | {"masks/labels09.png": MASK}))) == 2


def test_numbers_that_start_elsewhere_do_not_pair(tmp_path):
    files = {"images/1.png": photo(), "images/2.png": photo(), "masks/00.png": MASK, "masks/01.png": MASK}
    assert "no image goes with 00.png, 01.png" in refusal(write(tmp_path, files))


def test_an_unread_image_among_others_is_named(tmp_path):
    files = {"images/a.png": photo(), "images/b.czi": b"", "masks/a.png": MASK, "masks/b.png": MASK}
    assert any(
        "OME-TIFF" in line and "b.czi" in line for line in load_dataset(write(tmp_path, files)).skipped
    )


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("_annotations.csv", "filename,class,xmin", "export COCO"),
        ("a_cp_outlines.txt", "1,2,3,4", "save the masks as PNG"),
        ("labels.json", [{"image": "a.png", "annotations": [{"coordinates": {"x": 5}}]}], "Create ML"),
    ],
)
def test_more_labels_that_are_not_read(tmp_path, name, content, advice):
    assert advice in refusal(write(tmp_path, {"a.png": photo(), name: content}))
