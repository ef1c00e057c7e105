"""Outlines are drawn again by each format's own library, and must give the labels back."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from skimage.measure import label as connected_components

from labelfield.classes import UNLABELLED, Classes
from labelfield.images.opening import open_image
from labelfield.outputs import objects, outlines, polygons
from labelfield.outputs.objects import find_objects

CLASSES = Classes(("a", "b", "c"))


@pytest.fixture(params=range(40))
def labels(request, monkeypatch):
    """Noise of every density: holes, islands in holes, and pixels that meet at corners."""
    monkeypatch.setattr(objects, "_PIXELS_AT_ONCE", 64)
    monkeypatch.setattr(outlines, "_RUNS_AT_ONCE", 50)
    rng = np.random.default_rng(request.param)
    values = np.array([0, 1, 2, UNLABELLED], np.uint8)
    return rng.choice(values, rng.integers(1, 30, 2), p=rng.dirichlet([3, 1, 0.3, 0.3]))


def test_objects_match_scikit_image(labels):
    components = connected_components(labels, background=-1, connectivity=1).ravel() - 1
    found = find_objects(open_image(labels))
    np.testing.assert_array_equal(found.run_objects.repeat(np.diff(found.run_starts)), components)
    np.testing.assert_array_equal(found.areas, np.bincount(components))
    np.testing.assert_array_equal(found.labels[components], labels.ravel())


def test_rings_never_touch_themselves_and_enclose_the_area(labels):
    for outline in outlines.trace_outlines(find_objects(open_image(labels))):
        areas = [
            np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) / 2 for x, y in map(np.transpose, outline.rings)
        ]
        assert sum(areas) == outline.area
        assert all(area < 0 for area in areas[1:])
        assert all(len(np.unique(ring, axis=0)) == len(ring) for ring in outline.rings)


def test_labelme(labels, tmp_path):
    image = open_image(labels)
    polygons.write_labelme(tmp_path / "a.json", find_objects(image), CLASSES, image, "a.png")
    drawn = Image.new("L", labels.shape[::-1], 99)
    for shape in json.loads((tmp_path / "a.json").read_text())["shapes"]:
        value = UNLABELLED if shape["label"] == "__ignore__" else CLASSES.names.index(shape["label"])
        ImageDraw.Draw(drawn).polygon([tuple(point) for point in shape["points"]], value, value)
    np.testing.assert_array_equal(drawn, labels)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco(labels, tmp_path):
    image = open_image(labels)
    polygons.write_coco_part(tmp_path / "part", find_objects(image), image, "a.png")
    polygons.write_coco(tmp_path / "a.json", [tmp_path / "part"] * 2, CLASSES)
    coco, drawn = COCO(tmp_path / "a.json"), np.full_like(labels, UNLABELLED)
    for annotation in coco.imgToAnns[2]:
        mask = coco.annToMask(annotation) > 0
        assert mask.sum() == annotation["area"]
        drawn[mask] = CLASSES.names.index(coco.cats[annotation["category_id"]]["name"])
    np.testing.assert_array_equal(drawn, labels)


def test_geojson(labels, tmp_path):
    rasterio, features = pytest.importorskip("rasterio"), pytest.importorskip("rasterio.features")
    transform = rasterio.Affine(0.6, 0.1, 500_000, 0.1, -0.6, 4_000_000)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", *labels.shape[::-1], 1, "EPSG:32633", transform, "uint8"
    ):
        pass
    polygons.write_geojson(
        tmp_path / "a.json", find_objects(open_image(labels)), CLASSES, open_image(tmp_path / "a.tif")
    )
    layer = json.loads((tmp_path / "a.json").read_text())
    shapes = [
        (item["geometry"], CLASSES.names.index(item["properties"]["class"])) for item in layer["features"]
    ]
    assert rasterio.CRS.from_user_input(layer["crs"]["properties"]["name"]).to_epsg() == 32633
    np.testing.assert_array_equal(
        features.rasterize(shapes, labels.shape, UNLABELLED, transform=transform), labels
    )
