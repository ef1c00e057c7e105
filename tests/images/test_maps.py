"""Georeferenced rasters, checked against GDAL."""

import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.warp import transform as reproject
from stand_in import blotches

from labelfield import InputError
from labelfield.images.listing import files_of, list_images
from labelfield.images.names import stem_of
from labelfield.images.opening import open_image, open_stack
from labelfield.images.tiles import Window
from labelfield.outputs.rasters import write_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PLACE = Affine(10, 0, 500_000, 0, -10, 6_000_000)
RGB, WINDOW = blotches(48, 60), Window(7, 20, 40, 51)
LEFT = np.broadcast_to(np.arange(60) < 30, (48, 60))
WORLD_FILE = "10\n0\n0\n-10\n500005\n5999995\n"


def raster(path, pixels, driver="GTiff", mask=None, **options):
    pixels, options = np.atleast_3d(pixels), {"crs": "EPSG:32633", "transform": PLACE} | options
    with rasterio.open(
        path, "w", driver, *pixels.shape[1::-1], pixels.shape[2], dtype=pixels.dtype, **options
    ) as file:
        file.write(np.moveaxis(pixels, 2, 0))
        if mask is not None:
            file.write_mask(mask)
    return path


def assert_missing(source, expected):
    source = pickle.loads(pickle.dumps(source))
    assert source.may_have_gaps
    np.testing.assert_array_equal(source.missing(source.read()), expected)
    np.testing.assert_array_equal(source.missing(source.read(WINDOW), WINDOW), expected[WINDOW.slices])


@pytest.mark.parametrize("is_internal", [True, False])
def test_mask_band(tmp_path, is_internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal):
        path = raster(tmp_path / "a.tif", RGB, mask=LEFT, compress="jpeg", tiled=True)
    assert_missing(open_image(path), ~LEFT)
    assert len(files_of(path)) == 2 - is_internal


def test_lerc_keeps_its_nan(tmp_path):
    pixels = np.where(LEFT, RGB[..., 0], np.nan).astype(np.float32)
    assert_missing(open_image(raster(tmp_path / "a.tif", pixels, compress="lerc")), ~LEFT)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3.402823e+38", np.finfo("f4").min),
        ("-3.40282e+38", np.finfo("f4").min),
        ("-1.#INF", -np.inf),
        ("-1.#QNAN", np.nan),
        ("-9999.9", -9999.9),
    ],
)
def test_nodata_as_programs_spell_it(tmp_path, text, value):
    pixels = np.where(LEFT, RGB[..., 0], np.float32(value))
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(42113, "s", 0, text)])
    assert_missing(open_image(tmp_path / "a.tif"), ~LEFT)


@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"interleave": "band"}])
def test_unusual_jpeg_tiffs(tmp_path, options):
    with rasterio.open(raster(tmp_path / "a.tif", RGB, compress="jpeg", **options)) as file:
        np.testing.assert_array_equal(open_image(file.name).read(), np.moveaxis(file.read(), 0, 2))


def test_float64_and_8_bit_alpha_in_16_bits(tmp_path):
    fine = 1e9 + RGB / 1e3
    np.testing.assert_array_equal(open_image(raster(tmp_path / "a.tif", fine)).read(), fine, strict=True)
    deep = np.dstack([RGB, 255 * LEFT]).astype(np.uint16)
    source = open_image(raster(tmp_path / "b.tif", deep, photometric="rgb", alpha="yes"))
    assert source.bands == 3
    assert_missing(source, ~LEFT)


@pytest.mark.parametrize(
    ("crs", "area"),
    [
        *((name, 25.08) for name in ("EPSG:3857", "ESRI:102100", "ESRI:102113", "EPSG:900913")),
        ("EPSG:3395", 25.13),
        ("EPSG:32633+5773", 100),
        ("+proj=utm +zone=33 +datum=WGS84 +units=ft", 9.29),
    ],
)
def test_area_of_a_pixel_at_60_degrees_north(tmp_path, crs, area):
    [x], [y] = reproject("EPSG:4326", crs, [15], [60])
    path = raster(
        tmp_path / "a.tif", RGB, crs=crs, transform=Affine(10, 0, x, 0, -10, y), geotiff_version="1.1"
    )
    spacing = open_image(path).spacing
    assert (np.prod(spacing.sizes), spacing.unit) == (pytest.approx(area, abs=0.01), "m")


def test_sidecars_count_in_gdals_order(tmp_path):
    path = raster(tmp_path / "a.tif", RGB, transform=None)
    path.with_suffix(".tfw").write_text(WORLD_FILE)
    place = open_image(path).georeference
    assert (place.affine, place.epsg) == (PLACE, 32633)
    (tmp_path / "a.tif.aux.xml").write_text(
        "<PAMDataset><GeoTransform>7,2,0,9,0,-2</GeoTransform></PAMDataset>"
    )
    assert open_image(path).georeference.affine == Affine(2, 0, 7, 0, -2, 9)
    assert set(files_of(path)) == set(tmp_path.iterdir())


def test_a_picture_with_esris_sidecars(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.png")
    path.with_suffix(".pgw").write_text("10\n0\n0\n-10\n1669792\n8399737\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(3857).to_wkt(version="WKT1_ESRI"))
    assert np.prod(open_image(path).spacing.sizes) == pytest.approx(25.08, abs=0.01)


def test_a_negative_scale_is_read_as_gdal_reads_it(tmp_path):
    tags = [(33550, "d", 3, (10, -10, 0)), (33922, "d", 6, (0, 0, 0, 500_000, 6_000_000, 0))]
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=tags)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert open_image(file.name).georeference.affine == file.transform


POINTS = [GroundControlPoint(row, column, 15 + column, 60 - row) for row, column in ((0, 0), (0, 9), (9, 0))]
TERMS = [1.0] + [0.5] * 19
SENSOR = RPC(0, 1, 60, 1, TERMS, TERMS, 2, 3, 15, 1, TERMS, TERMS, 4, 5, 0.5, 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"transform": PLACE @ Affine.rotation(20)},
        {"transform": Affine(10, 0, 5, 0, 10, 7), "crs": None},
        {"transform": None, "gcps": POINTS, "crs": "EPSG:4326"},
        {"transform": None, "rpcs": SENSOR, "crs": None},
    ],
)
def test_probabilities_keep_any_kind_of_place(tmp_path, options):
    stack, shares = open_stack(raster(tmp_path / "a.tif", RGB, **options)), np.float32(RGB / 255)
    write_raster(tmp_path / "b.tif", stack, [open_image(shares)])

    def place(file):
        points = [(point.row, point.col, point.x, point.y) for point in file.gcps[0]]
        return file.crs, file.transform, points, file.gcps[1], file.rpcs

    with rasterio.open(tmp_path / "a.tif") as source, rasterio.open(tmp_path / "b.tif") as written:
        assert place(written) == place(source)
        np.testing.assert_array_equal(np.moveaxis(written.read(), 0, 2), shares, strict=True)


def test_band_files_of_several_resolutions_are_one_image(tmp_path):
    bands, lossless = RGB.astype(np.uint16) + 1, {"reversible": True, "quality": 100}
    coarse = bands[::2, ::2, 2]
    for name, pixels, step in (
        ("B08_10m", bands[..., 1], 1),
        ("B8A_20m", coarse, 2),
        ("B02_10m", bands[..., 0], 1),
        ("B02_20m", coarse, 2),
        ("TCI_10m", RGB, 1),
    ):
        raster(
            tmp_path / f"tile_{name}.jp2",
            pixels,
            "JP2OpenJPEG",
            transform=PLACE @ Affine.scale(step),
            **lossless,
        )
    passed_over = {}
    [path] = list_images([tmp_path], passed_over=passed_over)
    source, expected = open_image(path), np.dstack([bands[..., :2], coarse.repeat(2, 0).repeat(2, 1)])
    np.testing.assert_array_equal(source.read(WINDOW), expected[WINDOW.slices], strict=True)
    assert (stem_of(path), source.georeference.affine, len(files_of(path))) == ("tile", PLACE, 3)
    assert sorted(file.stem for file in passed_over) == ["tile_B02_20m", "tile_TCI_10m"]


def test_a_gap_in_any_band_is_a_gap(tmp_path):
    for number in (2, 10, 3):
        raster(tmp_path / f"x_B{number}.TIF", np.uint8(number * (LEFT | (number != 3))), nodata=0)
    source = open_image(*list_images([tmp_path]))
    assert source.read()[0, 0].tolist() == [2, 3, 10]
    assert_missing(source, ~LEFT)


def test_wells_and_neighbouring_tiles_are_not_bands(tmp_path):
    for number in (2, 3):
        tifffile.imwrite(tmp_path / f"plate_B{number}.tif", RGB[..., 0])
        raster(
            tmp_path / f"map_B{number}.tif", RGB[..., 0], transform=PLACE @ Affine.translation(60 * number, 0)
        )
    assert len(list_images([tmp_path])) == 4


def test_a_vrt_stands_for_its_parts(tmp_path):
    rasterio.shutil.copy(raster(tmp_path / "part.tif", RGB), tmp_path / "all.vrt", driver="VRT")
    [path] = list_images([tmp_path])
    source = open_image(path)
    np.testing.assert_array_equal(source.read(WINDOW), RGB[WINDOW.slices])
    assert (path.name, source.georeference.affine) == ("all.vrt", PLACE)


@pytest.fixture
def server():
    """A server of the test's own, whose `asked` lists the requests that it got."""

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            local.asked.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), Handler) as local:
        local.asked = []
        threading.Thread(target=local.serve_forever, args=(0.01,)).start()
        yield local
        local.shutdown()


@pytest.mark.parametrize(
    "source",
    [
        "<SimpleSource><SourceFilename>/vsicurl/{url}</SourceFilename></SimpleSource>",
        "<SimpleSource><sourcefilename>{url}</sourcefilename></SimpleSource>",
        '<SimpleSource SourceFilename="{url}"/>',
        '<SimpleSource><SourceFilename relativeToVRT="1">inner.tif</SourceFilename></SimpleSource>',
    ],
)
def test_a_vrt_fetches_nothing(tmp_path, server, source):
    url = f"http://127.0.0.1:{server.server_port}/a.tif"
    vrt = (
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand band="1">{}</VRTRasterBand></VRTDataset>'
    )
    (tmp_path / "inner.tif").write_text(
        vrt.format(f"<SimpleSource><SourceFilename>{url}</SourceFilename></SimpleSource>")
    )
    (tmp_path / "a.vrt").write_text(vrt.format(source.format(url=url)))
    with pytest.raises(InputError, match=r"on this machine|gdal_translate"):
        open_image(tmp_path / "a.vrt").read()
    assert server.asked == []


@pytest.mark.parametrize(
    ("pattern", "bands", "stem"),
    [
        ("2020_L2A_{}_(Raw).tiff", ("B02", "B11"), "2020_L2A_(Raw)"),
        ("red_river_{}.tif", ("B2", "B3"), "red_river"),
        ("{}_clip.tif", ("B4", "B10"), "clip"),
        ("s1_{}.tif", ("VV", "VH"), "s1"),
    ],
)
def test_more_names_of_band_files(tmp_path, pattern, bands, stem):
    for number, band in enumerate(bands):
        raster(tmp_path / pattern.format(band), RGB[..., number])
    [path] = list_images([tmp_path])
    np.testing.assert_array_equal(open_image(path).read(), RGB[..., :2])
    assert stem_of(path) == stem


def test_a_projection_file_that_is_not_wkt_is_named(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text(WORLD_FILE)
    (tmp_path / "a.prj").write_text("Projection UTM\nZone 33\n")
    with pytest.raises(InputError, match=r"a\.prj: its coordinate system"):
        open_image(tmp_path / "a.png")


@pytest.mark.parametrize("crs", ["EPSG:32633", "ESRI:54008", None])
def test_a_sheared_pixel_keeps_its_area(tmp_path, crs):
    raster(tmp_path / "a.tif", RGB, crs=crs, transform=Affine(10, 6, 500_000, 0, -10, 6_000_000))
    assert np.prod(open_image(tmp_path / "a.tif").spacing.sizes) == pytest.approx(100)
