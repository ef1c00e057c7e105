"""What `fit` and `score` accept, matching classes by name, and the export's round trip."""

import numpy as np
import pytest
from labelled_files import named, photo, stripe_names, stripes, write

from labelfield import InputError, load_dataset
from labelfield.annotations.class_matching import match_classes
from labelfield.annotations.dataset import Box
from labelfield.annotations.export import export_dataset
from labelfield.annotations.loading import as_dataset
from labelfield.classes import Classes

MASK, GREY = stripes(0, 2, 255), photo()[..., 0]
AWKWARD_NAMES = ["=1+1", "../up", "a, b", "<i>&", "水田", "no", "10 mm", "#1"]


@pytest.mark.parametrize(
    ("images", "masks", "count"),
    [
        (photo(), MASK, 1),
        (GREY, MASK.astype(np.int64), 1),
        (GREY[..., None], MASK[..., None], 1),
        ([photo(), photo()], (MASK, MASK.astype(np.uint16)), 2),
        (np.stack([photo()] * 2), np.stack([MASK] * 2), 2),
        (np.stack([GREY] * 5), np.stack([MASK] * 5), 5),
    ],
)
def test_arrays_keep_their_values(images, masks, count):
    dataset = as_dataset(images, masks, kind="masks")
    assert (len(dataset), dataset.classes.names) == (count, ("0", "1", "2"))
    np.testing.assert_array_equal(dataset.samples[-1].read_mask(), MASK)


def test_boolean_masks_and_paths(tmp_path):
    write(tmp_path, {"a.png": photo(), "b.png": stripes(0, 255)})
    for mask in (stripes(0, 1, dtype=bool), tmp_path / "b.png"):
        dataset = as_dataset(str(tmp_path / "a.png"), mask, kind="masks", classes=["sea", "land"])
        assert (dataset.samples[0].stem, stripe_names(dataset, 2)) == ("a", ["sea", "land"])


def test_boxes_by_name_or_index():
    dataset = as_dataset([photo()] * 2, [[("dog", -3, 0, 9, 9), ("cat", 1, 2, 3, 4)], []], kind="boxes")
    assert [sample.boxes for sample in dataset.samples] == [(Box(1, 0, 0, 9, 9), Box(0, 1, 2, 3, 4)), ()]
    dataset = as_dataset(photo(), np.array([[1.0, 0, 0, 9, 9]]), kind="boxes", classes=["cat", "dog"])
    assert dataset.samples[0].boxes == (Box(1, 0, 0, 9, 9),)


@pytest.mark.parametrize(
    ("images", "labels", "kind", "cause"),
    [
        (photo(), None, "masks", "with their masks"),
        ([photo()] * 2, [MASK], "masks", "got 2 and 1"),
        (photo(), MASK.T, "masks", "24 x 32"),
        (photo(), photo(), "masks", "height x width"),
        (photo(), stripes(0, 255), "masks", "mask > 0"),
        (photo(), stripes(255), "masks", "no labels"),
        (photo(), stripes(0, -1, dtype=int), "masks", "holds -1"),
        (photo(), stripes(0, 256, dtype=int), "masks", "holds 256"),
        (photo(), MASK / 4, "masks", "whole numbers"),
        ([photo(), photo()[..., :2]], [MASK, MASK], "masks", "bands"),
        (photo(), ("cat", 0, 0, 5, 5), "boxes", "a list of"),
        (photo(), [("cat", 9, 9, 5, 5)], "boxes", "covers no pixel"),
        (photo(), [("cat", 0.1, 0.1, 0.9, 0.9)], "boxes", "covers no pixel"),
        (photo(), [("cat", 0, 0, 5, 5), (1, 0, 0, 5, 5)], "boxes", "all names or all indices"),
    ],
)
def test_mistakes_are_explained(images, labels, kind, cause):
    with pytest.raises(InputError, match=cause):
        as_dataset(images, labels, kind=kind)


def test_classes_are_matched_by_name(caplog):
    dataset = as_dataset(photo(), stripes(0, 1, 2, 255), kind="masks", classes=["Sky", "road", "tree"])
    matched = match_classes(dataset, Classes(("tree", "car", "sky")))
    np.testing.assert_array_equal(matched.samples[0].read_mask(), stripes(2, 255, 0, 255))
    assert "no class road" in caplog.text
    with pytest.raises(InputError, match="none of the model's"):
        match_classes(dataset, Classes(("cat", "dog")))


def test_unnamed_classes_are_matched_by_value(tmp_path):
    dataset = load_dataset(write(tmp_path, {"a.png": photo(), "a_mask.png": stripes(30, 10)}))
    assert stripe_names(match_classes(dataset, Classes(("a", "b", "c"), values=(10, 20, 30))), 2) == [
        "c",
        "a",
    ]


@pytest.mark.parametrize("seed", range(12))
def test_an_export_reads_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(AWKWARD_NAMES)[: rng.integers(2, 9)].tolist()
    shape, dtype = (
        (*rng.integers(20, 40, 2), rng.choice([1, 2, 3, 4, 6])),
        rng.choice(["u1", "u2", "i2", "f4"]),
    )
    images = [rng.integers(0, 256, shape).astype(dtype) for _ in range(2)]
    masks = [rng.choice([*range(len(names)), 255], shape[:2]) for _ in images]
    boxes = [[(name, *rng.integers(0, 9, 2), *rng.integers(10, 20, 2)) for name in names], []]
    for kind, labels in (("masks", masks), ("boxes", boxes)):
        written = as_dataset(images, labels, kind=kind, classes=names)
        export_dataset(written, tmp_path / kind)
        read = load_dataset(tmp_path / kind)
        assert read.classes.names == tuple(names)
        for index, (sample, image) in enumerate(zip(read.samples, images, strict=True)):
            np.testing.assert_array_equal(sample.image.read(), image, strict=True)
            assert sample.boxes == written.samples[index].boxes
            assert kind == "boxes" or (named(read, index) == named(written, index)).all()


def test_an_export_replaces_nothing(tmp_path):
    with pytest.raises(InputError, match="already exists"):
        export_dataset(as_dataset(photo(), MASK, kind="masks"), write(tmp_path, {"classes.txt": "mine"}))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("classes.txt", "mine")]


def test_what_a_killed_export_left_does_not_block_the_next(tmp_path):
    export_dataset(as_dataset(photo(), MASK), write(tmp_path, {".partial/images/9.png": b"", ".lock": b""}))
    assert sorted(path.name for path in tmp_path.rglob("*")) == [
        "0.png",
        "0.png",
        "classes.txt",
        "images",
        "masks",
    ]


def test_options_may_be_numpy_numbers():
    dataset = as_dataset(GREY, stripes(0, 1, 2), ignore=np.int64(2), spacing=np.float32(0.5))
    assert stripe_names(dataset, 3) == ["0", "1", ""] and dataset.samples[0].image.spacing.sizes == (0.5, 0.5)
