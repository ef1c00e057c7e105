"""What each output file holds, as other libraries read it."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from stand_in import BrightestBand, blotches, table

from labelfield import Outputs, label_files
from labelfield.classes import Classes
from labelfield.images.opening import open_image, open_stack
from labelfield.images.source import Stack
from labelfield.outputs import canvas, rasters, tiff
from labelfield.outputs.palette import class_colours

MODEL, PIXELS = BrightestBand(), blotches(150, 130)
TRUTH = MODEL.label(open_image(PIXELS), probabilities=True)
RASTERS = Outputs(probabilities=True, overlay=True, uncertainty=True)


@pytest.fixture
def image(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    return tmp_path / "a.png"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("is_large", [False, True])
def test_rasters(image, out, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(canvas, "_MAX_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr(rasters, "_MAX_PNG_PIXELS", 0)
        monkeypatch.setattr(tiff, "_MAX_UNTILED_PIXELS", 0)
        monkeypatch.setattr(tiff, "_TILE", 48)
    colours, name = ((200, 0, 0), (0, 200, 0), (0, 0, 200)), "a.tif" if is_large else "a.png"
    label_files(BrightestBand(Classes(MODEL.classes.names, colours)), image, out, outputs=RASTERS)

    painted, ranked = np.array(colours)[TRUTH.labels], np.sort(TRUTH.probabilities)
    np.testing.assert_array_equal(Image.open(out / name), TRUTH.labels)
    np.testing.assert_array_equal(Image.open(out / name).convert("RGB"), painted)
    np.testing.assert_allclose(
        np.load(out / "probabilities/a.npy"), np.moveaxis(TRUTH.probabilities, 2, 0), atol=1e-6
    )
    np.testing.assert_allclose(Image.open(out / "overlays" / name), (painted + PIXELS) / 2, atol=1)
    doubt = 255 * (1 - ranked[..., -1] + ranked[..., -2])
    np.testing.assert_allclose(Image.open(out / "uncertainty" / name), doubt, atol=0.51)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 7])
def test_tiff_holds_any_pixels(tmp_path, dtype, bands):
    image = open_image(blotches(20, 30, bands=bands).astype(dtype))
    tiff.write_tiff(tmp_path / "a.tif", Stack((image,)), image, nodata=7)
    written = open_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(written.read(), image.read(), strict=True)
    assert written.nodata == 7


def test_default_colours_all_differ_and_none_is_black():
    colours = class_colours(Classes(("background", *map(str, range(254)))))
    assert len(np.unique(colours, axis=0)) == 255
    assert colours.max(axis=1).min() > 0


@pytest.mark.parametrize("values", [(0, 127, 255), (10, 300, 4000), (-1, 0, 70_000)])
def test_original_values(image, out, values):
    model = BrightestBand(Classes(MODEL.classes.names, values=values))
    report = label_files(model, image, out, outputs=Outputs(original_values=True))
    np.testing.assert_array_equal(Image.open(report.masks[image]), np.array(values)[TRUTH.labels])
    assert [int(row["Pixel Value"]) for row in table(out / "_classes.csv")] == list(values)


@pytest.mark.parametrize("crs", ["EPSG:26917", "+proj=laea +lat_0=52 +lon_0=11 +ellps=GRS80"])
def test_geotiff_keeps_its_place_and_nodata(tmp_path, out, crs):
    rasterio = pytest.importorskip("rasterio")
    pixels, transform = PIXELS.copy(), rasterio.Affine(0.5, 0, 276_560, 0, -4, 4_298_594)
    pixels[:80] = 0
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 130, 150, 3, crs, transform, "uint8", 0) as raster:
        raster.write(np.moveaxis(pixels, 2, 0))
    label_files(MODEL, tmp_path / "a.tif", out, outputs=Outputs(areas=True, overlay=True, probabilities=True))

    with rasterio.open(tmp_path / "a.tif") as source, rasterio.open(out / "a.tif") as mask:
        assert (mask.crs, mask.transform, mask.nodata) == (source.crs, transform, 255)
        np.testing.assert_array_equal(mask.read_masks(1), source.read_masks(1))
        assert mask.colormap(1)[1][:3] == tuple(class_colours(MODEL.classes)[1])
    with rasterio.open(out / "probabilities/a.tif") as soft:
        assert (soft.crs, soft.transform) == (mask.crs, transform)
        np.testing.assert_array_equal(soft.read(), np.load(out / "probabilities/a.npy"))
    assert sum(float(row["area"]) for row in table(out / "areas.csv")) == 70 * 130 * 2


def test_a_world_file_is_kept(image, out):
    rasterio = pytest.importorskip("rasterio")
    image.with_suffix(".pgw").write_text("2\n0\n0\n-2\n1001\n4999\n")
    image.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    with rasterio.open(label_files(MODEL, image, out).masks[image]) as mask:
        assert (mask.crs.to_epsg(), mask.transform[:6]) == (32633, (2, 0, 1000, 0, -2, 5000))


def test_a_stack_gives_a_calibrated_stack(tmp_path, out):
    slices = [blotches(70, 40, seed) for seed in range(6)]
    data = np.moveaxis(np.reshape(slices, (2, 3, 70, 40, 3)), 4, 2)
    metadata = {"axes": "TZCYX", "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(2, 2), metadata=metadata)
    label_files(MODEL, tmp_path / "a.tif", out, outputs=Outputs(probabilities=True, overlay=True, areas=True))

    expected = np.reshape([MODEL.label(open_image(pixels)).labels for pixels in slices], (2, 3, 70, 40))
    np.testing.assert_array_equal(tifffile.imread(out / "a.tif"), expected)
    np.testing.assert_array_equal(np.load(out / "probabilities/a.npy").argmax(axis=2), expected)
    for written in map(open_stack, (out / "a.tif", out / "overlays/a.tif")):
        assert (written.axes, written.shape, written.slices[0].spacing) == ("TZ", (2, 3), ((0.5, 0.5), "µm"))
    last = table(out / "areas.csv")[-1]
    assert (last["slice"], last["unit"], float(last["area"])) == (
        "6",
        "µm^2",
        (expected[1, 2] == 2).sum() / 4,
    )


def test_areas_and_names_that_look_like_formulas(image, out):
    label_files(BrightestBand(Classes(("=1+1", 'a,"b"', "é"))), image, out, outputs=Outputs(areas=True))
    rows = table(out / "areas.csv")
    assert [row["class"] for row in rows] == ["'=1+1", 'a,"b"', "é"]
    for label, row in enumerate(rows):
        sizes = np.bincount(ndimage.label(TRUTH.labels == label)[0].ravel())[1:]
        found = [
            float(row[column])
            for column in ("pixels", "objects", "median_object_area", "largest_object_area")
        ]
        assert found == [sizes.sum(), len(sizes), np.median(sizes), sizes.max()]


def test_ranking_puts_the_least_sure_image_first(tmp_path, out):
    for name, colour in {"clear": (250, 0, 0), "torn": (99, 99, 0), "leaning": (200, 99, 0)}.items():
        Image.new("RGB", (9, 9), colour).save(tmp_path / f"{name}.png")
    report = label_files(MODEL, tmp_path, out, outputs=Outputs(rank=True))
    assert [image.stem for image, _ in report.ranking] == ["torn", "leaning", "clear"]
    assert float(table(out / "ranking.csv")[0]["uncertainty"]) == 1
