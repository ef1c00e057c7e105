"""Vector layers, against GDAL's own reprojection and rasteriser."""

import sys

import numpy as np
import pytest
import tifffile
from labelled_files import extent, named, photo, refusal, stripes, write

from labelfield import load_dataset
from labelfield.annotations.formats.vector_layers import read_layers

pyogrio, rasterio, shapely = map(pytest.importorskip, ("pyogrio", "rasterio", "shapely"))
features, warp = pytest.importorskip("rasterio.features"), pytest.importorskip("rasterio.warp")

UTM = "EPSG:32633"
TRANSFORM = rasterio.Affine(2, 0.3, 500_000, 0.3, -2, 6_000_000)
DRIVERS = {"geojson": "GeoJSON", "gpkg": "GPKG", "shp": "ESRI Shapefile"}


def write_raster(path, transform=TRANSFORM):
    with rasterio.open(path, "w", "GTiff", 32, 24, 3, UTM, transform, "uint8") as raster:
        raster.write(np.moveaxis(photo(), 2, 0))


def write_layer(path, rows, crs=UTM, **options):
    shapes = [shapely.geometry.shape(warp.transform_geom(UTM, crs, geometry)) for geometry, _ in rows]
    fields = list(rows[0][1])
    columns = [np.array([values[field] for _, values in rows]) for field in fields]
    options |= {"driver": DRIVERS[path.suffix[1:]], "geometry_type": rows[0][0]["type"], "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, fields, encoding="utf-8", **options)


def on_map(*rings):
    return {
        "type": "Polygon",
        "coordinates": [[TRANSFORM @ corner for corner in [*ring, ring[0]]] for ring in rings],
    }


LAKE = on_map([(1.2, 1.1), (25.3, 2.4), (20.1, 30.7), (2.2, 20.3)], [(5.1, 5.2), (6.4, 12.1), (12.4, 6.2)])
WOOD = on_map([(15.2, 8.3), (40.1, 3.3), (28.7, 19.9)])


@pytest.mark.parametrize("suffix", DRIVERS)
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_layers_are_reprojected(tmp_path, suffix, crs):
    write_raster(tmp_path / "scene.tif")
    write_raster(tmp_path / "far.tif", rasterio.Affine(2, 0, 400_000, 0, -2, 6_000_000))
    write_layer(
        tmp_path / f"drawn.{suffix}",
        [(LAKE, {"id": 1, "Class": "lac"}), (WOOD, {"id": 2, "Class": "forêt"})],
        crs,
    )
    dataset = load_dataset(tmp_path)
    truth = features.rasterize([(LAKE, 1), (WOOD, 2)], (24, 32), transform=TRANSFORM)
    assert [sample.stem for sample in dataset.samples] == ["scene"]
    np.testing.assert_array_equal(named(dataset), np.array(["", "lac", "forêt"])[truth])


def test_an_empty_cell_leaves_a_column_of_truth_values_as_it_is(tmp_path):
    rows = [(LAKE, {"wet": True}), (WOOD, {"wet": False}), (WOOD, {"wet": False})]
    write_layer(tmp_path / "drawn.gpkg", rows, field_mask=[np.array([False, False, True])])
    [layer] = read_layers(tmp_path / "drawn.gpkg")
    assert [repr(feature.properties.get("wet")) for feature in layer.features] == ["True", "False", "None"]


def test_geojson_with_no_crs_is_longitude_and_latitude(tmp_path):
    write_raster(tmp_path / "scene.tif")
    x, y = TRANSFORM @ (7.9, 3.1)
    point = warp.transform_geom(UTM, "EPSG:4326", {"type": "Point", "coordinates": (x, y)})
    write(tmp_path, {"x.geojson": {"type": "Feature", "properties": {"kind": 3.0}, "geometry": point}})
    assert np.argwhere(named(load_dataset(tmp_path / "x.geojson")) == "3").tolist() == [[3, 7]]


def test_the_class_attribute(tmp_path):
    write_raster(tmp_path / "scene.tif")
    write_layer(tmp_path / "x.gpkg", [(LAKE, {"cover": "water", "owner": "state"})])
    assert "cover, owner with --class-field" in refusal(tmp_path)
    assert load_dataset(tmp_path, binary=True).classes.names == ("foreground",)
    assert "no attribute 'use'" in refusal(tmp_path, class_field="use")
    assert load_dataset(tmp_path, class_field="Cover").classes.names == ("water",)


def test_layers_with_no_attributes_are_a_class_each(tmp_path):
    write_raster(tmp_path / "scene.tif")
    write_layer(tmp_path / "x.gpkg", [(LAKE, {})], layer="lake")
    write_layer(tmp_path / "x.gpkg", [(WOOD, {})], layer="wood")
    assert load_dataset(tmp_path).classes.names == ("lake", "wood")


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_a_layer_is_read_under_any_name_and_with_empty_cells(tmp_path, suffix):
    write_raster((root := write(tmp_path / "first", {".x": ""})) / "scene.tif")
    write_layer(root / f"x.{suffix}", [(LAKE, {"class": 3.0}), (WOOD, {"class": np.nan})])
    for file in list(root.glob("x.*")):
        file.rename(file.with_stem("é; 2"))
    assert load_dataset(root.rename(tmp_path / "at last! #1, 50%")).classes.names == ("3",)


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_a_layer_is_read_only_as_what_its_suffix_names(tmp_path, suffix):
    write_raster((root := write(tmp_path / "data", {".x": ""})) / "scene.tif")
    write_layer(other := tmp_path / "other.gpkg", [(LAKE, {"class": "lake"})])
    layer = f'<OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource></OGRVRTLayer>'
    (root / f"x.{suffix}").write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    assert "cannot read the layer" in refusal(root)


def test_a_shapefile_needs_its_index(tmp_path):
    write_raster(tmp_path / "scene.tif")
    write_layer(tmp_path / "x.shp", [(LAKE, {"class": "lake"})])
    (tmp_path / "x.shx").unlink()
    assert "needs its .shx" in refusal(tmp_path)


def test_qupath_annotations_are_in_pixels(tmp_path):
    line = {"type": "LineString", "coordinates": [[2, 5.5], [10, 5.5]]}
    feature = {"type": "Feature", "geometry": line, "properties": {"classification": {"name": "Tumor"}}}
    dataset = load_dataset(write(tmp_path, {"a.png": photo(), "b.png": photo(), "a.geojson": [feature]}))
    assert np.argwhere(named(dataset) == "Tumor").tolist() == [[5, column] for column in range(2, 10)]


def test_map_coordinates_need_a_georeferenced_image(tmp_path):
    write_layer(write(tmp_path, {"a.png": photo()}) / "x.shp", [(LAKE, {"class": "lake"})])
    assert "not georeferenced" in refusal(tmp_path)


def square_on_map(transform, crs=None):
    """GeoJSON that covers rows and columns 4 to 11."""
    corners = [transform @ corner for corner in ((4, 4), (12, 4), (12, 12), (4, 12), (4, 4))]
    feature = {"properties": {"class": "a"}, "geometry": {"type": "Polygon", "coordinates": [corners]}}
    return {"type": "FeatureCollection", "features": [feature], "crs": crs and {"properties": {"name": crs}}}


def assert_square(root):
    mask = named(load_dataset(root)) == "a"
    assert (extent(mask), mask.sum()) == ((4, 4, 12, 12), 64)


@pytest.mark.parametrize(
    ("crs", "transform", "stated"),
    [(UTM, TRANSFORM, UTM), ("EPSG:4326", rasterio.Affine(0.5, 0, 10, 0, -0.5, 50), None)],
)
def test_a_world_file_places_a_picture(tmp_path, crs, transform, stated):
    with rasterio.open(
        tmp_path / "a.png", "w", "PNG", 32, 24, 3, crs, transform, "uint8", worldfile="YES"
    ) as raster:
        raster.write(np.moveaxis(photo(), 2, 0))
    assert_square(write(tmp_path, {"x.geojson": square_on_map(transform, stated)}))


def test_a_compound_system_is_its_horizontal_part(tmp_path):
    write_raster(tmp_path / "a.tif")
    compound = "urn:ogc:def:crs,crs:EPSG::32633,crs:EPSG::5773"
    assert_square(write(tmp_path, {"x.geojson": square_on_map(TRANSFORM, compound)}))


def test_a_raster_in_feet(tmp_path):
    feet, transform = "+proj=utm +zone=10 +datum=WGS84 +units=ft", rasterio.Affine(6, 0, 1.6e6, 0, -6, 1.6e7)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 32, 24, 3, feet, transform, "uint8") as raster:
        raster.write(np.moveaxis(photo(), 2, 0))
    [feature] = square_on_map(transform)["features"]
    feature["geometry"] = warp.transform_geom(feet, "EPSG:4326", feature["geometry"])
    assert_square(write(tmp_path, {"x.geojson": {"features": [feature]}}))


def test_qgis_draws_below_the_axis_and_saves_qupaths_class_as_text(tmp_path):
    layer = square_on_map(rasterio.Affine.scale(1, -1), "EPSG:4326")
    layer["features"][0]["properties"] = {"classification": '{"name": "a", "color": [200, 0, 0]}'}
    assert_square(write(tmp_path, {"a.ome.tif": photo(), "b.png": photo(), "a.geojson": layer}))


def test_a_mask_on_another_grid_is_refused(tmp_path):
    write_raster(tmp_path / "a.tif")
    write_raster(tmp_path / "a_mask.tif", TRANSFORM @ rasterio.Affine.translation(2, 0))
    assert "another grid" in refusal(tmp_path)


@pytest.mark.parametrize("labels", ["masks/scene.png", "images/scene_mask.png", "x.geojson"])
def test_a_file_for_each_band_is_one_image(tmp_path, labels):
    write(
        tmp_path, {labels: square_on_map(TRANSFORM) if "json" in labels else stripes(0, 1), "images/.x": ""}
    )
    for band in range(3):
        path = tmp_path / f"images/scene_B{band + 2}.tif"
        with rasterio.open(path, "w", "GTiff", 32, 24, 1, UTM, TRANSFORM, "uint8") as raster:
            raster.write(photo()[..., band], 1)
    [sample] = load_dataset(tmp_path).samples
    assert sample.stem == "scene"
    np.testing.assert_array_equal(sample.image.read(), photo())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_raster(tmp_path / "scene.tif")
    write_layer(tmp_path / "x.gpkg", [(LAKE, {"class": "lake"})])
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    [line] = refusal(tmp_path).splitlines()
    assert "labelfield[geo]" in line


def square(left, side=6, **more):
    corners = [[left, 2], [left + side, 2], [left + side, 2 + side], [left, 2 + side]]
    return {"type": "Polygon", "coordinates": [corners], **more}


@pytest.mark.parametrize(
    "layer",
    [
        square(2),
        [{"geometry": square(2), "properties": {"OBJECTID": 7, "Shape_Area": 36.0}}],
        [{"geometry": square(2), "properties": {"objectType": "annotation", "color": [255, 0, 0]}}],
    ],
)
def test_automatic_attributes_are_not_classes(tmp_path, layer):
    mask = named(load_dataset(write(tmp_path, {"a.png": photo(), "a.geojson": layer})))
    assert extent(mask == "foreground") == (2, 2, 8, 8)


def test_detections_of_an_older_qupath(tmp_path):
    rows = [("annotation", square(0, 20)), ("detection", square(2)), ("detection", square(8))]
    layer = [{"geometry": geometry, "properties": {"object_type": kind}} for kind, geometry in rows]
    [sample] = load_dataset(write(tmp_path, {"a.png": photo(), "a.geojson": layer})).samples
    assert np.bincount(sample.read_objects().ravel())[1:].tolist() == [36, 36]


def test_qupath_annotations_on_the_slices_of_a_stack(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.ones((5, 24, 32), np.uint8), imagej=True, metadata={"axes": "ZYX"}
    )
    shapes = [square(2), square(9, plane={"c": -1, "z": 3, "t": 0})]
    write(
        tmp_path,
        {"a.geojson": [{"geometry": one, "properties": {"objectType": "annotation"}} for one in shapes]},
    )
    mask = named(load_dataset(tmp_path)) == "foreground"
    assert mask.sum(axis=(1, 2)).tolist() == [36, 0, 0, 36, 0] and extent(mask[3]) == (9, 2, 15, 8)


@pytest.mark.parametrize("projection", [None, "", rasterio.CRS.from_epsg(3857).to_wkt(version="WKT1_ESRI")])
def test_a_layer_over_a_picture_with_a_world_file(tmp_path, projection):
    crs = {"properties": {"name": "urn:ogc:def:crs:ESRI::102100"}}
    write(tmp_path, {"A.PNG": photo(), "A.PGW": "1\n0\n0\n-1\n0.5\n23.5\n"})
    write(tmp_path, {"A.geojson": {"crs": crs, "features": [{"geometry": square(2)}]}})
    write(tmp_path, {} if projection is None else {"A.PRJ": projection})
    dataset = load_dataset(tmp_path)
    assert extent(named(dataset) == "foreground") == (2, 16, 8, 22)
    assert dataset.samples[0].image.spacing.unit == ("m" if projection else "map unit")
