"""Outlines are drawn again by each format's own library, and must give the labels back."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from stand_in import blobs

from labelfield.annotations.formats.vector_layers import read_layers
from labelfield.classes import UNLABELLED, Classes
from labelfield.images.opening import open_image
from labelfield.outputs import outlines, polygons, runs, vector_layers
from labelfield.outputs.objects import find_objects
from labelfield.outputs.outlines import Outlines

CLASSES = Classes(("a", "b", "c"))


@pytest.fixture(params=range(40))
def labels(request, monkeypatch):
    """Noise of every density: holes, islands in holes, and pixels that meet at corners."""
    monkeypatch.setattr(runs, "_PIXELS_AT_ONCE", 64)
    monkeypatch.setattr(outlines, "_RUNS_AT_ONCE", 50)
    rng = np.random.default_rng(request.param)
    values = np.array([0, 1, 2, UNLABELLED], np.uint8)
    return rng.choice(values, rng.integers(1, 30, 2), p=rng.dirichlet([3, 1, 0.3, 0.3]))


def outlined(labels, numbers=None, background=(), **options):
    image = open_image(labels)
    return Outlines(
        image, find_objects(image, numbers and open_image(*numbers), background=background), **options
    )


def test_rings_never_touch_themselves_and_enclose_the_area(labels):
    for outline in outlined(labels).pieces():
        [rings] = outline.polygons
        areas = [np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) / 2 for x, y in map(np.transpose, rings)]
        assert sum(areas) == outline.pixels
        assert all(area < 0 for area in areas[1:])
        assert all(len(np.unique(ring, axis=0)) == len(ring) for ring in rings)


def test_labelme(labels, tmp_path):
    polygons.write_labelme(tmp_path / "a.json", outlined(labels, background=[0]), CLASSES, "a.png")
    drawn = Image.new("L", labels.shape[::-1], 99)
    for shape in json.loads((tmp_path / "a.json").read_text())["shapes"]:
        value = UNLABELLED if shape["label"] == "__ignore__" else CLASSES.names.index(shape["label"])
        ImageDraw.Draw(drawn).polygon([tuple(point) for point in shape["points"]], value, value)
    np.testing.assert_array_equal(drawn, labels)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco(labels, tmp_path):
    polygons.write_coco_part(tmp_path / "part", outlined(labels), "a.png")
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
    vector_layers.write_geojson(
        tmp_path / "a.json", outlined(labels), CLASSES, open_image(tmp_path / "a.tif")
    )
    layer = json.loads((tmp_path / "a.json").read_text())
    shapes = [
        (item["geometry"], CLASSES.names.index(item["properties"]["class"])) for item in layer["features"]
    ]
    on_map = sum(item["properties"]["map_area"] for item in layer["features"])
    assert on_map == pytest.approx((0.6**2 + 0.1**2) * np.sum(labels != UNLABELLED))
    assert rasterio.CRS.from_user_input(layer["crs"]["properties"]["name"]).to_epsg() == 32633
    np.testing.assert_array_equal(
        features.rasterize(shapes, labels.shape, UNLABELLED, transform=transform), labels
    )


def test_labelme_of_objects_alone_keeps_their_holes(labels, tmp_path):
    polygons.write_labelme(
        tmp_path / "a.json", outlined(labels, None, [0], objects_only=True), CLASSES, "a.png"
    )
    drawn = Image.new("L", labels.shape[::-1])
    for shape in json.loads((tmp_path / "a.json").read_text())["shapes"]:
        value = ("_background_", "b", "c").index(shape["label"])
        ImageDraw.Draw(drawn).polygon([tuple(point) for point in shape["points"]], value, value)
    np.testing.assert_array_equal(drawn, labels * (labels != UNLABELLED))


def test_geojson_in_pixels_has_a_feature_for_each_object_with_its_class_for_qupath(tmp_path):
    labels, numbers = np.uint8([[1, 1, 0, 1, 2]]), np.int32([[5, 3, 0, 5, 4]])
    found = outlined(labels, [numbers], [0], objects_only=True)
    vector_layers.write_geojson(tmp_path / "a.json", found, CLASSES, open_image(labels))
    features = json.loads((tmp_path / "a.json").read_text())["features"]
    assert sorted(
        (about["object"], about["classification"]["name"], about["objectType"], about["area"], shape["type"])
        for about, shape in ((feature["properties"], feature["geometry"]) for feature in features)
    ) == [
        (1, "b", "annotation", 2, "MultiPolygon"),
        (2, "b", "annotation", 1, "Polygon"),
        (3, "c", "annotation", 1, "Polygon"),
    ]


@pytest.mark.parametrize("tolerance", [0, 1.5])
def test_geopackage_keeps_any_map_and_simplifies_within_the_tolerance(tmp_path, monkeypatch, tolerance):
    rasterio, pyogrio, shapely = map(pytest.importorskip, ("rasterio", "pyogrio", "shapely"))
    monkeypatch.setattr(vector_layers, "_FEATURES_AT_ONCE", 3)
    labels, transform = blobs((90, 90), scale=4).astype(np.uint8), rasterio.Affine(2, 0, 900, 0, -2, 700)
    crs = rasterio.CRS.from_string("+proj=laea +lat_0=52 +lon_0=11 +ellps=GRS80 +units=ft")
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", 90, 90, 1, crs, transform, "uint8").close()

    def written(tolerance):
        found = outlined(labels, None, [0], objects_only=True, tolerance=tolerance)
        vector_layers.write_geopackage(tmp_path / "a.gpkg", found, CLASSES, open_image(tmp_path / "a.tif"))
        about, _, shapes, columns = pyogrio.raw.read(tmp_path / "a.gpkg")
        assert rasterio.CRS.from_wkt(about["crs"]).to_dict() == crs.to_dict()
        return shapely.from_wkb(shapes), dict(zip(about["fields"], columns, strict=True))

    (exact, _), (shapes, columns) = written(0), written(tolerance)
    assert columns["map_area"].tolist() == shapely.area(exact).tolist()
    assert columns["area"] == pytest.approx(shapely.area(exact) * 0.3048**2, rel=1e-3)
    assert shapely.area(exact).sum() == 4 * labels.sum()
    assert shapely.is_valid(shapes).all()
    assert shapely.hausdorff_distance(exact, shapes).max() <= 2 * tolerance
    corners = [shapely.get_num_coordinates(one).sum() for one in (shapes, exact)]
    assert corners[0] <= corners[1] / (3 if tolerance else 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 2])
def test_a_geopackage_of_a_plain_image_is_read_back_under_any_name(tmp_path, count):
    pytest.importorskip("pyogrio")
    labels, path = np.uint8([[0, 1, 0, 2]]) * bool(count), tmp_path / "at last!; a.gpkg"
    found = outlined(labels.astype(np.uint8), None, [0], objects_only=True)
    vector_layers.write_geopackage(path, found, CLASSES, open_image(labels))
    [layer] = read_layers(path)
    assert layer.crs is None
    assert [feature.properties for feature in layer.features] == [
        {"class": name, "object": number, "pixels": 1, "area": 1, "unit": "px^2"}
        for number, name in enumerate("bc"[:count], 1)
    ]


def test_a_polygon_with_many_holes_is_simplified_as_shapely_does_it_whole():
    shapely = pytest.importorskip("shapely")
    found = outlined(blobs((120, 120), scale=1).astype(np.uint8), tolerance=1)
    rings = max((piece.polygons[0] for piece in found.pieces()), key=len)
    assert len(rings) > outlines._FEW_RINGS
    outside, *holes = found.simplified(rings)
    assert shapely.Polygon(outside, holes) == shapely.Polygon(rings[0], rings[1:]).simplify(1)
