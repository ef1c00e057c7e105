"""Objects keep their identity: in numbered masks, in a file each, and as shapes."""

import pickle

import numpy as np
import pytest
from labelled_files import named, photo, refusal, stripes, write

from labelfield import InputError, load_dataset
from labelfield.annotations.class_counts import count_classes
from labelfield.annotations.export import export_dataset
from labelfield.annotations.files.naming import labels_among
from labelfield.annotations.loading import as_dataset
from labelfield.images.tiles import Window

IMAGE = photo(height=64, width=64)


def cells(count, dtype=np.uint16):
    """Numbered squares that touch along each row."""
    mask = np.zeros((64, 64), dtype)
    for number in range(count):
        row, column = divmod(number, 10)
        mask[2 + 6 * row : 6 + 6 * row, 2 + 4 * column : 6 + 4 * column] = number + 1
    return mask


def folder(root, *masks, suffix="png"):
    for number, mask in enumerate(masks):
        write(root, {f"images/{number}.png": IMAGE, f"masks/{number}.{suffix}": mask})
    return root


def assert_same_objects(found, truth):
    """Equal but for the numbers."""
    pairs = set(zip(found.ravel().tolist(), truth.ravel().tolist(), strict=True))
    assert len(pairs) == len(np.unique(found)) == len(np.unique(truth))
    np.testing.assert_array_equal(found > 0, truth > 0)


@pytest.mark.parametrize(
    ("counts", "dtype"),
    [((6,), "u2"), ((30,), "u1"), ((2, 5, 7), "u1"), ((20, 20, 20), "u2"), ((90, 0), "u2")],
)
def test_numbered_masks_need_no_option(tmp_path, counts, dtype):
    masks = [cells(count, dtype) for count in counts]
    for dataset in (load_dataset(folder(tmp_path, *masks)), as_dataset([IMAGE] * 2, [cells(12), masks[0]])):
        assert (dataset.kind, dataset.classes.names) == ("objects", ("background", "foreground"))
    dataset = load_dataset(tmp_path)
    for sample, mask in zip(pickle.loads(pickle.dumps(dataset.samples)), masks, strict=True):
        np.testing.assert_array_equal(sample.read_objects(), mask.astype(np.int32), strict=True)
        np.testing.assert_array_equal(sample.read_objects(Window(3, 5, 9, 20)), mask[3:9, 5:20])
        np.testing.assert_array_equal(sample.read_mask(), mask > 0)
    assert count_classes(dataset).objects.tolist() == [0, sum(counts)]


def test_a_doubtful_case_is_settled_by_the_kind_or_by_names(tmp_path):
    mask = cells(5, np.uint8)
    assert "--kind objects or --kind masks" in refusal(folder(tmp_path, mask))
    with pytest.raises(InputError, match="kind='objects'"):
        as_dataset(IMAGE, mask)
    np.testing.assert_array_equal(load_dataset(tmp_path, kind="objects").samples[0].read_objects(), mask)
    np.testing.assert_array_equal(
        load_dataset(tmp_path, kind="masks", ignore="none").samples[0].read_mask(), mask
    )
    assert load_dataset(write(tmp_path, {"classes.txt": "\n".join("abcdef")})).kind == "masks"


@pytest.mark.parametrize(
    "mask", [stripes(*range(12)), stripes(0, 1, 2, 3, 4, 1, 2, 3, 4, 0), stripes(0, 7, 0, 15)]
)
def test_classes_are_not_taken_for_objects(mask):
    dataset = as_dataset(photo(), mask)
    assert (dataset.kind, dataset.samples[0].objects) == ("masks", None)


def test_a_short_list_names_the_objects(tmp_path):
    dataset = load_dataset(write(folder(tmp_path, cells(20)), {"classes.txt": "nucleus"}))
    assert (dataset.kind, dataset.classes.names) == ("objects", ("background", "nucleus"))


@pytest.mark.parametrize("marker", [-1, 255, 65535, np.nan])
def test_part_of_an_image_may_be_unlabelled(marker):
    mask = cells(20, np.float32)
    mask[40:] = marker
    [sample] = as_dataset(IMAGE, mask).samples
    np.testing.assert_array_equal(sample.read_objects(), cells(20))
    assert (sample.read_mask()[40:] == 255).all() and (sample.read_mask()[:40] == (mask[:40] > 0)).all()


def test_undrawn_pixels_may_be_unlabelled():
    [sample] = as_dataset(IMAGE, cells(20), undrawn="unlabelled").samples
    np.testing.assert_array_equal(sample.read_mask(), np.where(cells(20), 1, 255))


def test_object_255_is_an_object():
    mask = np.pad(np.arange(1, 256).reshape(15, 17).repeat(3, 0).repeat(3, 1), ((9, 10), (6, 7)))
    np.testing.assert_array_equal(as_dataset(IMAGE, mask).samples[0].read_objects(), mask)


def test_the_objects_of_a_binary_mask_are_its_pieces(tmp_path):
    dataset = load_dataset(folder(tmp_path, (cells(25) > 0).astype(np.uint8) * 255), kind="objects")
    assert_same_objects(dataset.samples[0].read_objects(), (cells(25) + 9) // 10)


def test_objects_survive_an_export(tmp_path):
    export_dataset(as_dataset(IMAGE, cells(20)), tmp_path)
    dataset = load_dataset(tmp_path)
    assert (dataset.kind, dataset.skipped) == ("objects", ())
    np.testing.assert_array_equal(dataset.samples[0].read_objects(), cells(20))


@pytest.mark.parametrize(
    ("image", "mask", "name"),
    [
        ("images/{0}.png", "masks/{0}_cell{1}.png", "cell"),
        ("images/{0}.png", "masks/{0}/{1}.png", "foreground"),
        ("{0}/images/x{0}.png", "{0}/masks/" + "ab12" * 8 + "{1}.png", "foreground"),
        ("images/{0}.png", "masks/cell/{0}_{1}.png", "cell"),
    ],
)
def test_a_file_for_each_object(tmp_path, image, mask, name):
    for stem, count in (("a", 3), ("b", 2)):
        parts = {
            mask.format(stem, n): (cells(count) == n).astype(np.uint8) * 255 for n in range(1, count + 1)
        }
        write(tmp_path, {image.format(stem): IMAGE} | parts)
    dataset = load_dataset(tmp_path)
    assert (dataset.kind, dataset.classes.names) == ("objects", ("background", name))
    for sample, count in zip(dataset.samples, (3, 2), strict=True):
        assert_same_objects(sample.read_objects(), cells(count))


@pytest.mark.parametrize("mask", ["masks/{}/a.png", "masks/a_{}.png", "masks/{}_a.png", "{}_masks/a.png"])
def test_a_file_for_each_class(tmp_path, mask):
    parts = {mask.format("cell"): stripes(0, 255, 255, 255), mask.format("nucleus"): stripes(0, 0, 1, 0)}
    dataset = load_dataset(write(tmp_path, {"images/a.png": photo()} | parts))
    assert dataset.kind == "masks"
    assert named(dataset)[0, ::8].tolist() == ["background", "cell", "nucleus", "cell"]


def outlines(count):
    corners = (np.argwhere(cells(count) == number + 1)[0][::-1] for number in range(count))
    return [(corner + np.array([[0, 0], [4, 0], [4, 4], [0, 4]])).tolist() for corner in corners]


def as_coco(rings):
    shapes = [{"image_id": 1, "category_id": 1, "segmentation": [np.ravel(ring).tolist()]} for ring in rings]
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": "cell"}]
    return {"x.json": {"images": images, "categories": categories, "annotations": shapes}}


def as_yolo(rings):
    lines = (" ".join(map(str, [0, *np.ravel(ring) / 64])) for ring in rings)
    return {"a.txt": "\n".join(lines), "classes.txt": "cell"}


def as_labelme(rings):
    return {"a.json": {"shapes": [{"label": "cell", "points": ring} for ring in rings]}}


def as_qupath(rings, kind="detection"):
    properties = {"objectType": kind, "classification": {"name": "cell"}}
    shapes = ({"type": "Polygon", "coordinates": [ring]} for ring in rings)
    return {
        "a.geojson": [{"type": "Feature", "geometry": shape, "properties": properties} for shape in shapes]
    }


@pytest.mark.parametrize(
    ("export", "count", "kind"),
    [
        *((export, 3, "masks") for export in (as_coco, as_yolo, as_labelme)),
        *((export, 12, "objects") for export in (as_coco, as_yolo, as_labelme)),
        (as_qupath, 3, "objects"),
        (lambda rings: as_qupath(rings, "annotation"), 12, "objects"),
    ],
)
def test_shapes_that_touch_stay_apart(tmp_path, export, count, kind):
    dataset = load_dataset(write(tmp_path, {"a.png": IMAGE} | export(outlines(count))))
    assert (dataset.kind, dataset.classes.names) == (kind, ("background", "cell"))
    assert_same_objects(dataset.samples[0].read_objects(), cells(count))
    np.testing.assert_array_equal(dataset.samples[0].read_mask(), cells(count) > 0)


def test_qupath_detections_label_only_their_annotation(tmp_path):
    [region] = as_qupath([[[0, 0], [64, 0], [64, 20], [0, 20]]], "annotation")["a.geojson"]
    features = [*as_qupath(outlines(3))["a.geojson"], region]
    mask = named(load_dataset(write(tmp_path, {"a.png": IMAGE, "a.geojson": features})))
    assert [mask[3, 3], mask[15, 3], mask[30, 3]] == ["cell", "background", ""]


def test_a_folder_of_cellpose_is_told_from_its_images(tmp_path):
    images = ["a.tif", "b_img.tif", "c.ome.tif", "mask_aligner.tif"]
    labels = ["a_masks.tif", "a_cp_masks.png", "a_flows.tif", "b_masks.tif", "c_Simple Segmentation.tif"]
    assert {file.name for file in labels_among([tmp_path / name for name in images + labels])} == set(labels)
