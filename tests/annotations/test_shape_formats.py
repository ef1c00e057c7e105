"""COCO, YOLO, VOC, LabelMe and Label Studio, beyond the ordinary exports in test_cases.py."""

import base64
import copy
import io
import json

import numpy as np
import pytest
from labelled_files import HEIGHT, WIDTH, extent, named, photo, refusal, write
from PIL import Image
from pycocotools import mask as coco_masks

from labelfield import InputError, load_dataset
from labelfield.annotations.dataset import Box
from labelfield.annotations.diagnostics import Diagnostics

SQUARE = [[4, 4], [20, 4], [20, 20], [4, 20]]


def coco(*annotations, **image):
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT} | image],
        "categories": [{"id": 5, "name": "cat"}, {"id": 10, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": 5} | annotation for annotation in annotations],
    }


def labelme(*shapes, **fields):
    keys = ("label", "shape_type", "points")
    return {
        "shapes": [dict(zip(keys, shape, strict=True)) for shape in shapes],
        "imagePath": "a.png",
    } | fields


def task(*values, image="/data/upload/1/0a1b2c3d-a.png"):
    results = [
        {"id": value.pop("id", str(n)), "from_name": "tag", "value": value} for n, value in enumerate(values)
    ]
    return {"data": {"image": image}, "annotations": [{"result": results}]}


def voc(name="cat", head=""):
    box = "<bndbox><xmin>3</xmin><ymin>5</ymin><xmax>10</xmax><ymax>99</ymax></bndbox>"
    return f"{head}<annotation><object><name>{name}</name><difficult>1</difficult>{box}</object></annotation>"


def load(root, name, content, **options):
    return load_dataset(write(root, {"a.png": photo(), name: content}), **options)


def refuse(root, name, content, **options):
    return refusal(write(root, {"a.png": photo(), name: content}), **options)


@pytest.mark.parametrize("seed", range(10))
def test_coco_run_lengths_agree_with_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)
    bitmap = (rng.random(WIDTH * HEIGHT) < rng.choice([0.01, 0.5])).cumsum().reshape(WIDTH, HEIGHT).T % 2
    encoded = coco_masks.encode(np.asfortranarray(bitmap, np.uint8))
    dataset = load(
        tmp_path, "x.json", coco({"segmentation": encoded | {"counts": encoded["counts"].decode()}})
    )
    np.testing.assert_array_equal(named(dataset) == "cat", bitmap)


def test_coco_boxes_and_polygons(tmp_path):
    box, polygon = {"bbox": [10, 2, 30, 8], "category_id": 10}, {"segmentation": [np.ravel(SQUARE).tolist()]}
    assert load(tmp_path, "x.json", coco(box | {"segmentation": []})).samples[0].boxes == (
        Box(1, 10, 2, 32, 10),
    )
    mask = named(load(tmp_path, "x.json", coco(polygon, box)))
    assert (extent(mask == "dog"), mask[12, 12], mask[0, 0]) == ((10, 2, 32, 10), "cat", "background")
    assert load_dataset(tmp_path, kind="boxes").samples[0].boxes[0] == Box(0, 4, 4, 20, 20)
    assert named(load_dataset(tmp_path, undrawn="unlabelled"))[0, 0] == ""
    assert load_dataset(tmp_path, binary=True).classes.names == ("background", "foreground")
    assert set(named(load_dataset(tmp_path, ignore="dog")).ravel()) == {"background", "cat", ""}


def test_coco_in_its_own_layout(tmp_path):
    for split, side in (("train2017", 5), ("val2017", 9)):
        write(tmp_path, {f"{split}/a.png": photo(), f"annotations/captions_{split}.json": {"images": []}})
        write(tmp_path, {f"annotations/instances_{split}.json": coco({"bbox": [0, 0, side, side]})})
    for dataset in (
        load_dataset(tmp_path, split="val"),
        load_dataset(tmp_path / "annotations/instances_val2017.json"),
    ):
        [sample] = dataset.samples
        assert (sample.image.path.parent.name, sample.boxes[0].x1) == ("val2017", 9)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (coco({"bbox": [0, 0, 5, 5]}, width=HEIGHT, height=WIDTH), "EXIF"),
        (coco({"bbox": [0, 0, 5, 5]}, width=64, height=48), "resized"),
        (coco({"bbox": [0, 0, 5, 5], "category_id": 6}), "category_id 6"),
        (coco({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}}), "does not add up"),
        (coco({"bbox": [0, 0, float("nan"), 5]}), "finite"),
        (coco({"bbox": [0.1, 0.1, 0.2, 0.2]}), "no labels"),
        (coco({"bbox": [0, 0, 5, 5]}, file_name="b.png"), "--images"),
    ],
)
def test_coco_refusals(tmp_path, content, cause):
    assert cause in refuse(tmp_path, "x.json", content)


def test_voc_corners_count_from_one(tmp_path):
    dataset = load(tmp_path, "a.xml", voc("../forêt &amp; mer"))
    assert (dataset.classes.names, dataset.samples[0].boxes) == (("../forêt & mer",), (Box(0, 2, 4, 10, 24),))


def test_entities_and_tags_are_not_expanded(tmp_path):
    assert "entities" in refuse(tmp_path / "voc", "a.xml", voc("&e;", '<!DOCTYPE a [<!ENTITY e "cat">]>'))
    write(tmp_path / "yolo", {"data.yaml": "names: [no, !!python/name:len 007]"})
    assert load(tmp_path / "yolo", "a.txt", "1 .5 .5 .5 .5").classes.names == ("no", "007")


def test_an_oversized_annotation_is_refused_unread(tmp_path):
    write(tmp_path, {"a.png": photo(), "a.xml": voc()})
    with (tmp_path / "a.xml").open("r+b") as stream:
        stream.truncate(2**26 + 1)
    assert "limit" in refusal(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "path: /gone\ntrain: train.txt\nnames: [cat]", "train.txt": "data/images/train/a.png"},
        {"set.yml": "train: C:\\sets\\images\\train\nval: /gone/val/images\nnames: [cat]"},
        {"classes.txt": "cat"},
        {"obj.names": "cat"},
    ],
)
def test_yolo_configurations(tmp_path, files):
    write(
        tmp_path, files | {"images/train/a.png": photo(), "labels/train/a.txt": "\n0.0 .5 .5 .5 .25 0.93\r\n"}
    )
    dataset = load_dataset(tmp_path)
    assert (dataset.classes.names, dataset.splits) == (("cat",), ("train",))
    assert dataset.samples[0].boxes == (Box(0, 8, 9, 24, 15),)


def test_yolo_from_its_yaml_with_keypoints_and_empty_images(tmp_path):
    write(tmp_path, {"set/images/a.png": photo(), "set/images/b.png": photo()})
    write(tmp_path, {"set/labels/a.txt": "0 .5 .5 .5 .25 .4 .4 2 .6 .6 2"})
    write(tmp_path, {"config/pose.yaml": "path: ../set\ntrain: images\nkpt_shape: [2, 3]\nnames: [cat]"})
    samples = load_dataset(tmp_path / "config/pose.yaml").samples
    assert [sample.boxes for sample in samples] == [(Box(0, 8, 9, 24, 15),), ()]
    write(tmp_path, {"set/labels/b.txt": "\n3 .5 .5 .5 .5"})
    assert "b.txt: line 2: class 3" in refusal(tmp_path / "config/pose.yaml")


def test_labelme_background_is_a_hole_or_a_class(tmp_path):
    cat, ignored = ("cat", "polygon", SQUARE), ("__ignore__", "rectangle", [[4, 4], [6, 6]])
    mask = named(
        load(tmp_path, "a.json", labelme(cat, ("_background_", "circle", [[12, 12], [14, 12]]), ignored))
    )
    assert [mask[at, at] for at in (0, 4, 8, 12)] == ["background", "", "cat", "background"]
    mask = named(load(tmp_path, "a.json", labelme(cat, ("_background_", "rectangle", [[0, 0], [2, 2]]))))
    assert [mask[at, at] for at in (0, 3, 8)] == ["background", "", "cat"]


def test_labelme_with_only_its_embedded_image(tmp_path, monkeypatch):
    monkeypatch.setenv("LABELFIELD_CACHE", str(tmp_path / "cache"))
    Image.fromarray(photo()).save(encoded := io.BytesIO(), "PNG")
    content = labelme(("cat", "polygon", SQUARE), imageData=base64.b64encode(encoded.getvalue()).decode())
    [sample] = load_dataset(write(tmp_path / "data", {"a.json": content})).samples
    np.testing.assert_array_equal(sample.image.read(), photo())


def test_an_unrecognisable_json_file_is_not_passed_over(tmp_path):
    write(tmp_path, {"b.png": photo(), "b.json": '{"version": "5'})
    assert "b.json: malformed" in refuse(tmp_path, "a.json", labelme(("cat", "polygon", SQUARE)))


def test_label_studio_regions(tmp_path):
    turned = {"x": 50, "y": 25, "width": 25, "height": 50, "rotation": 90, "id": "r"}
    oval = {"x": 75, "y": 75, "radiusX": 12.5, "radiusY": 25, "ellipselabels": ["dog"]}
    mask = named(
        load(tmp_path, "x.json", [task(turned, {"id": "r", "labels": ["cat"]}, oval, {"choices": ["ok"]})])
    )
    assert (extent(mask == "cat"), extent(mask == "dog")) == ((4, 6, 16, 14), (20, 12, 28, 24))


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-my_cat_1.png",
        "/data/local-files/?d=x/my%20cat%20(1).png",
        "s3://b/my cat (1).png",
    ],
)
def test_label_studio_finds_the_image(tmp_path, address):
    content = [task({"x": 0, "y": 0, "width": 50, "height": 50, "rectanglelabels": ["cat"]}, image=address)]
    write(tmp_path, {"my cat (1).png": photo(), "x.json": content})
    assert load_dataset(tmp_path).samples[0].boxes == (Box(0, 0, 0, 16, 12),)


def test_label_studio_json_min(tmp_path):
    region = {"x": 0, "y": 0, "width": 50, "height": 50, "rectanglelabels": ["cat"], "original_width": WIDTH}
    assert load(tmp_path, "x.json", [{"image": "a.png", "label": [region]}]).samples[0].boxes == (
        Box(0, 0, 0, 16, 12),
    )


def test_label_studio_brush_with_literal_chunks(tmp_path):
    bitmap = np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.3
    rgba = np.dstack([photo(), bitmap * 255]).ravel()
    bits = f"{rgba.size:032b}{7:05b}" + "0010" * 4
    bits += "".join("000111" + "".join(f"{value:08b}" for value in chunk) for chunk in rgba.reshape(-1, 8))
    packed = np.packbits(list(map(int, bits))).tolist()
    dataset = load(tmp_path, "x.json", [task({"rle": packed, "brushlabels": ["cat"]})])
    np.testing.assert_array_equal(named(dataset) == "cat", bitmap)


def test_a_shape_is_not_lost_inside_a_later_one(tmp_path):
    small = {"segmentation": [[8, 8, 12, 8, 12, 12, 8, 12]], "category_id": 10}
    mask = named(load(tmp_path, "x.json", coco(small, {"segmentation": [np.ravel(SQUARE).tolist()]})))
    assert (extent(mask == "dog"), (mask == "cat").sum()) == ((8, 8, 12, 12), 240)


def test_in_yolo_the_smaller_polygon_wins(tmp_path):
    mask = named(load(tmp_path, "a.txt", "1 0 0 .5 0 .5 .5 0 .5\n0 .25 0 1 0 1 1 .25 1"))
    assert (mask == "1").sum() == 16 * 12


def test_label_studios_yolo_export_mixes_boxes_and_polygons(tmp_path):
    files = {"images/0a1b2c3d-a.png": photo(), "classes.txt": "bolt\nnut", "notes.json": {"categories": []}}
    write(tmp_path, files | {"labels/0a1b2c3d-a.txt": "0 .25 .25 .25 .5\n1 .5 .5 1 .5 1 1 .5 1"})
    for _ in ("the uploaded picture", "the user's own copy"):
        mask = named(load_dataset(tmp_path))
        assert (extent(mask == "bolt"), extent(mask == "nut")) == ((4, 0, 12, 12), (16, 12, 32, 24))
        next((tmp_path / "images").iterdir()).rename(tmp_path / "images/a.png")


def test_cvat_turns_a_voc_box(tmp_path):
    sides = "<bndbox><xmin>4</xmin><ymin>10</ymin><xmax>20</xmax><ymax>14</ymax></bndbox>"
    turn = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    dataset = load(
        tmp_path, "a.xml", f"<annotation><object><name>ship</name>{sides}{turn}</object></annotation>"
    )
    np.testing.assert_allclose(dataset.samples[0].boxes, [Box(0, 10, 4, 14, 20)])


QUARTER = {"points": [[0, 0], [50, 0], [50, 50], [0, 50]], "original_width": WIDTH}


@pytest.mark.parametrize(
    "rows",
    [
        [{"label": [QUARTER | {"polygonlabels": ["cat"]}], "quality": [QUARTER | {"choices": ["blurry"]}]}],
        [{"outline": [QUARTER], "label": [QUARTER | {"labels": ["cat"]}]}],
        [
            {"updated_at": "2024-01-02", "label": [QUARTER | {"polygonlabels": ["cat"]}]},
            {"updated_at": "2024-01-01", "label": [QUARTER | {"polygonlabels": ["dog"]}]},
        ],
    ],
)
def test_json_min_repeats_regions_and_tasks(tmp_path, rows):
    dataset = load(tmp_path, "x.json", [{"id": 1, "image": "/data/upload/1/a.png"} | row for row in rows])
    assert (dataset.classes.names, (named(dataset) == "cat").sum()) == (("background", "cat"), 16 * 12)


def test_a_date_is_not_an_upload_prefix(tmp_path):
    region = QUARTER | {"polygonlabels": ["cat"]}
    write(tmp_path, {"20240102-plot.png": photo(), "plot.png": photo()})
    write(tmp_path, {"x.json": [task(dict(region), image="/data/local-files/?d=20240101-plot.png")]})
    assert "no image goes with 20240101-plot.png" in refusal(tmp_path)
    write(tmp_path, {"x.json": [task(region, image="/data/upload/1/9f3c2a1b-20240102-plot.png")]})
    assert load_dataset(tmp_path).samples[0].stem == "20240102-plot"


def test_a_task_with_two_images(tmp_path):
    results = [
        {"to_name": key, "original_width": WIDTH, "value": QUARTER | {"labels": [key]}} for key in "ab"
    ]
    content = [{"data": {"a": "a.png", "b": "b.png"}, "annotations": [{"result": results}]}]
    dataset = load(write(tmp_path, {"b.png": photo()}), "x.json", content)
    assert [(dataset.samples[at].stem, named(dataset, at)[0, 0]) for at in (0, 1)] == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize("mistake", [TypeError, AttributeError, IndexError, KeyError])
def test_our_own_mistakes_are_not_blamed_on_a_file(mistake):
    with pytest.raises(mistake), Diagnostics().reading("a.json"):
        raise mistake


def damaged(content):
    """Copies of some JSON with one member removed or replaced by something of another type."""
    for key in list(content) if isinstance(content, dict) else range(len(content)):
        inner = damaged(content[key]) if isinstance(content[key], dict | list) else ()
        for replacement in (..., None, "", -1e300, [], {"x": [1]}, *inner):
            changed = copy.copy(content)
            changed[key] = replacement
            if replacement is ...:
                del changed[key]
            yield changed


@pytest.mark.parametrize(
    "content",
    [
        coco({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [700, 68]}}, {"bbox": [1, 1, 5, 5]}),
        coco({"segmentation": [[1, 1, 9, 1, 9, 9]]}, {"bbox": [1, 1, 5, 5], "attributes": {"rotation": 9}}),
        [{"id": 1, "image": "a.png", "label": [QUARTER | {"polygonlabels": ["cat"]}]}],
        labelme(("cat", "line", SQUARE[:2]), imageWidth=WIDTH),
        [task({"x": 9, "y": 9, "width": 50, "height": 50, "rectanglelabels": ["cat"]})],
        {
            "features": [
                {"properties": {"class": 1}, "geometry": {"type": "Polygon", "coordinates": [SQUARE[:3]]}}
            ]
        },
    ],
)
def test_damaged_json_is_read_or_refused_but_never_crashes(tmp_path, content):
    assert len(load(tmp_path, "a.json", content)) == 1
    refused = 0
    for variant in damaged(content):
        (tmp_path / "a.json").write_text(json.dumps(variant))
        try:
            dataset = load_dataset(tmp_path)
        except InputError:
            refused += 1
        else:
            assert dataset.samples[0].boxes or named(dataset).shape == (HEIGHT, WIDTH)
    assert refused > 10
