import pickle
from contextlib import suppress

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from stand_in import blotches

from labelfield import InputError
from labelfield.images.listing import files_of, list_images
from labelfield.images.opening import open_image, open_stack
from labelfield.images.tiles import Window, cut_tiles

Affine = rasterio.Affine
UTM = {"crs": "EPSG:32633", "transform": Affine(2, 0, 500_000, 0, -3, 4_000_000)}


def geotiff(path, pixels, **options):
    height, width, count = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **UTM | options
    ) as raster:
        raster.write(np.moveaxis(pixels, 2, 0))
    return path


def assert_windows_match(source, expected):
    source = pickle.loads(pickle.dumps(source))
    np.testing.assert_array_equal(source.read(), expected, strict=True)
    for tile in cut_tiles(source.grid, 23, 3):
        np.testing.assert_array_equal(source.read(tile.window), expected[tile.window.slices])


@pytest.mark.parametrize("compress", ["none", "lzw", "deflate", "zstd", "packbits"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("blocks", [{"blockysize": 8}, {"tiled": True, "blockxsize": 32, "blockysize": 16}])
@pytest.mark.parametrize(("dtype", "bands"), [("uint8", 4), ("int16", 1), ("float32", 5)])
def test_windows_of_what_gdal_writes(tmp_path, compress, interleave, blocks, dtype, bands):
    pixels = blotches(50, 70, bands=bands).astype(dtype)
    path = geotiff(
        tmp_path / "a.tif", pixels, compress=compress, interleave=interleave, endianness="big", **blocks
    )
    assert_windows_match(open_image(path), pixels)


@pytest.mark.parametrize("tiled", [True, False])
def test_jpeg_tiff_with_overviews(tmp_path, tiled):
    pixels = gaussian_filter(blotches(300, 270), (3, 3, 0))
    path = geotiff(tmp_path / "a.tif", pixels, compress="jpeg", photometric="ycbcr", tiled=tiled)
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2])
        expected = np.moveaxis(raster.read(), 0, 2)
    # JPEG decoders differ in how they enlarge the colour planes.
    assert np.abs(open_image(path).read() - expected.astype(int)).mean() < 2


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("rows", [1, 7, 100])
def test_strips_of_any_height_some_of_them_left_out(tmp_path, interleave, rows):
    pixels = blotches(150, 30)
    pixels[50:80] = pixels[140:] = 0
    options = {"compress": "deflate", "interleave": interleave, "blockysize": rows, "sparse_ok": True}
    assert_windows_match(open_image(geotiff(tmp_path / "a.tif", pixels, **options)), pixels)


def test_a_window_needs_only_its_own_tiles(tmp_path):
    pixels, path = blotches(128, 128), tmp_path / "a.tif"
    tifffile.imwrite(path, pixels, tile=(32, 32), compression="zlib")
    path.write_bytes(path.read_bytes()[:-20])
    np.testing.assert_array_equal(open_image(path).read(Window(0, 0, 96, 128)), pixels[:96])
    with pytest.raises(InputError, match="truncated"):
        open_image(path).read()


def test_nodata_and_sparse_tiles(tmp_path):
    pixels = blotches(64, 64).astype(np.int16)
    pixels[:40] = -9999
    options = {"tiled": True, "blockxsize": 32, "blockysize": 32, "sparse_ok": True}
    source = open_image(geotiff(tmp_path / "a.tif", pixels, nodata=-9999, **options))
    assert_windows_match(source, pixels)
    np.testing.assert_array_equal(source.missing(source.read()), pixels[..., 0] == -9999)


def test_palette_keeps_its_nodata_apart_from_black(tmp_path):
    indices = blotches(20, 30, bands=1) % 3
    with rasterio.open(geotiff(tmp_path / "a.tif", indices, nodata=2, photometric="palette"), "r+") as raster:
        raster.write_colormap(1, {0: (0, 0, 0), 1: (200, 0, 0), 2: (0, 0, 0)})
    source = open_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(source.missing(source.read()), indices[..., 0] == 2)


def test_one_bit_and_white_is_zero(tmp_path):
    grey = blotches(50, 70, bands=1)
    Image.fromarray(grey[..., 0] > 99).save(tmp_path / "bits.tif", compression="group4")
    assert_windows_match(open_image(tmp_path / "bits.tif"), (grey > 99).astype(np.uint8))
    tifffile.imwrite(tmp_path / "white.tif", grey[..., 0], photometric="miniswhite")
    assert_windows_match(open_image(tmp_path / "white.tif"), 255 - grey)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "compression": "lzw", "tile": (16, 16)}])
def test_stack_with_channels(tmp_path, options):
    data = np.random.default_rng(0).integers(4096, size=(2, 3, 5, 40, 30), dtype=np.uint16)
    metadata = {"axes": "TZCYX", "unit": "um", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", data, resolution=(4, 2), metadata=metadata, **options)
    stack = open_stack(tmp_path / "a.tif")
    assert (stack.axes, stack.shape) == ("TZ", (2, 3))
    for source, expected in zip(stack.slices, data.reshape(6, 5, 40, 30), strict=True):
        assert_windows_match(source, np.moveaxis(expected, 0, 2))
        assert source.spacing == ((0.5, 0.25), "µm")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_unnamed_pages_need_axes(tmp_path, compression):
    data, path = blotches(40, 30, bands=5), tmp_path / "a.tif"
    tifffile.imwrite(path, np.moveaxis(data, 2, 0), compression=compression, metadata=None)
    with pytest.raises(InputError, match="axes="):
        open_image(path)
    assert_windows_match(open_image(path, axes="CYX"), data)
    assert_windows_match(open_stack(path, axes="ZYX").slices[3], data[..., 3:4])
    tifffile.imwrite(path, data, compression=compression, photometric="minisblack")
    assert_windows_match(open_image(path, axes="YXC"), data)


def test_pages_appended_one_by_one_are_a_stack(tmp_path):
    data, path = blotches(40, 30, bands=3), tmp_path / "a.tif"
    for band in range(3):
        tifffile.imwrite(path, data[..., band], append=True)
    assert_windows_match(open_image(path, axes="CYX"), data)


@pytest.mark.parametrize("transform", [UTM["transform"], UTM["transform"] @ Affine.rotation(30)])
@pytest.mark.parametrize("convention", ["Area", "Point"])
def test_transform_matches_gdal(tmp_path, transform, convention):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9, 9, 1, UTM["crs"], transform, "uint8") as raster:
        raster.update_tags(AREA_OR_POINT=convention)
    place = open_image(tmp_path / "a.tif").georeference
    assert place.epsg == 32633
    np.testing.assert_allclose(place.transform.ravel(), transform[:6], rtol=1e-12)


@pytest.mark.parametrize(
    ("epsg", "transform"),
    [
        (4326, Affine(1e-5, 0, 15, 0, -2e-5, 60)),
        (3857, Affine(2, 0, 1.67e6, 0, -2, 8.4e6)),
        (2263, Affine(3, 0, 1e6, 0, -3, 2e5)),
    ],
)
def test_pixel_size_is_in_metres_on_the_ground(tmp_path, epsg, transform):
    from rasterio.warp import transform as reproject

    path = geotiff(tmp_path / "a.tif", blotches(8, 8), crs=f"EPSG:{epsg}", transform=transform)
    xs, ys = transform @ (np.array([4, 5, 4]), np.array([4, 4, 5]))
    [longitude], [latitude] = reproject(f"EPSG:{epsg}", "EPSG:4326", xs[:1], ys[:1])
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    _, across, down = np.hypot(*reproject(f"EPSG:{epsg}", local, xs, ys))
    assert open_image(path).spacing == (pytest.approx((down, across), 1e-4), "m")


def test_white_as_zero_is_display_in_imagej_and_meaning_in_one_bit(tmp_path):
    grey = blotches(20, 30, bands=1)
    options = {"photometric": "miniswhite", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", grey[..., 0], description="ImageJ=1.54f\n", **options)
    assert_windows_match(open_image(tmp_path / "a.tif"), grey)
    tifffile.imwrite(tmp_path / "b.tif", grey[..., 0] > 99, **options)
    assert_windows_match(open_image(tmp_path / "b.tif", raw=True), np.uint8(grey <= 99))


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"ome": True}])
@pytest.mark.parametrize("second", [(80, 90), (32, 32)])
def test_pages_of_other_sizes_are_not_dropped(tmp_path, options, second):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=options.get("ome")) as writer:
        for shape in ((64, 64), second):
            writer.write(blotches(*shape), metadata=options.get("metadata", {}))
    with pytest.raises(InputError, match="2 separate images"):
        open_image(tmp_path / "a.tif")


def test_a_thumbnail_is_not_another_image(tmp_path):
    pixels = blotches(200, 260)
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(pixels[::7, ::7], metadata=None)
        writer.write(pixels, metadata=None)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif").read(), pixels)


@pytest.mark.parametrize("is_aperio", [True, False])
def test_a_slide_is_read_at_full_resolution_with_its_pixel_size(tmp_path, is_aperio):
    pixels, path = blotches(128, 192), tmp_path / ("a.svs" if is_aperio else "a.tif")
    options = {"tile": (32, 32), "compression": "zlib", "metadata": None}
    with tifffile.TiffWriter(path) as writer:
        if is_aperio:
            header = "Aperio Image Library v12\n192x128|AppMag = 20|MPP = 0.5"
            writer.write(pixels, description=header, **options)
            writer.write(pixels[::3, ::3], description=header, metadata=None)
            writer.write(pixels[::2, ::2], description=header, **options)
            writer.write(
                pixels[:99], description="Aperio Image Library v12\nlabel", subfiletype=1, metadata=None
            )
        else:
            writer.write(pixels, resolution=(20_000, 20_000), resolutionunit="centimeter", **options)
            writer.write(pixels[::2, ::2], subfiletype=1, **options)
    source = open_image(*list_images([tmp_path]))
    assert_windows_match(source, pixels)
    assert source.spacing == ((0.5, 0.5), "µm")


def ome_set(folder, images):
    """Write a file for each plane. `images` lists the pixel size and the planes of each image."""
    xml, planes = "", []
    for number, (size, frames) in enumerate(images):
        data = ""
        for time, plane in enumerate(frames):
            data += f'<TiffData FirstT="{time}" IFD="0" PlaneCount="1"><UUID FileName="{len(planes)}.tif">'
            data += f"urn:uuid:{len(planes)}</UUID></TiffData>"
            planes.append(plane)
        xml += (
            f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeC="1" SizeZ="1" '
            f'SizeX="{plane.shape[1]}" SizeY="{len(plane)}" SizeT="{len(frames)}" PhysicalSizeX="{size}">'
            f"{data}</Pixels></Image>"
        )
    for number, plane in enumerate(planes):
        root = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{number}">'
        description = f'<?xml version="1.0"?>{root}{xml}</OME>'
        tifffile.imwrite(folder / f"{number}.tif", plane[..., 0], description=description, metadata=None)


@pytest.mark.parametrize("is_alone", [False, True])
def test_each_file_of_an_ome_set_gives_its_own_series(tmp_path, is_alone):
    second = blotches(40, 50, bands=1)
    ome_set(tmp_path, [(0.5, [blotches(20, 30, bands=1)]), (2, [second])])
    if is_alone:
        (tmp_path / "0.tif").unlink()
    source = open_image(list_images([tmp_path])[-1])
    assert_windows_match(source, second)
    assert source.spacing == ((2, 2), "µm")


def test_an_ome_stack_in_several_files_is_one_image(tmp_path):
    planes = [blotches(20, 30, seed, bands=1) for seed in range(3)]
    ome_set(tmp_path, [(1, planes)])
    [path] = list_images([tmp_path])
    assert files_of(path) == sorted(tmp_path.iterdir())
    for source, expected in zip(open_stack(path).frames, planes, strict=True):
        assert_windows_match(source, expected)
    (tmp_path / "2.tif").unlink()
    with pytest.raises(InputError, match="missing"):
        open_stack(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "claim",
    [
        "ImageJ=1.11a\nimages=100000000\nslices=100000000\n",
        '<?xml version="1.0"?><OME><Image><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="64" SizeY="64" '
        'SizeC="1" SizeZ="100000" SizeT="100000"><TiffData/></Pixels></Image></OME>',
        {"ImageWidth": 2**32 - 1, "ImageLength": 16},
        {"ImageWidth": 200_000, "ImageLength": 200_000},
    ],
)
def test_absurd_headers_are_refused_on_opening(tmp_path, compression, claim):
    path, text = tmp_path / "a.tif", claim if isinstance(claim, str) else None
    options = {"tile": (64, 64), "compression": compression, "metadata": None}
    tifffile.imwrite(path, blotches(64, 64)[..., 0], description=text, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag, value in ({} if text else claim).items():
            tiff.pages.first.tags[tag].overwrite(value, dtype="I")
    with pytest.raises(InputError, match=r"limit|too few"):
        open_stack(path)


def test_three_slices_saved_as_colour_planes_need_axes_to_be_a_mask(tmp_path):
    data = np.moveaxis(blotches(20, 30), 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="rgb", planarconfig="separate")
    with pytest.raises(InputError, match="axes="):
        open_stack(tmp_path / "a.tif", raw=True)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif", axes="ZYX", raw=True).read()[..., 0], data)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None}, {}])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
def test_a_truncated_stack_is_not_taken_for_a_shorter_one(tmp_path, compression, options, share):
    path, data = tmp_path / "a.tif", np.moveaxis(blotches(40, 50, bands=8), 2, 0)
    tifffile.imwrite(path, data, compression=compression, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with suppress(InputError):  # A cut that takes only the text at the end leaves every slice.
        np.testing.assert_array_equal(open_image(path, axes="ZYX").read()[..., 0], data)


@pytest.mark.parametrize(
    ("description", "compression"),
    [("ImageJ=1.54f\nimages=9\nslices=9\n", None), ('{"shape": [9, 40, 50]}', "tiff_lzw")],
)
def test_a_slice_that_kept_its_stacks_description(tmp_path, description, compression):
    pixels = blotches(40, 50, bands=1)
    Image.fromarray(pixels[..., 0]).save(tmp_path / "a.tif", description=description, compression=compression)
    assert_windows_match(open_image(tmp_path / "a.tif"), pixels)


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_a_blank_slice_that_another_program_took_from_a_stack(tmp_path, options, compression):
    metadata = {"axes": "ZYX", "unit": "um", "PhysicalSizeX": 0.5}
    tifffile.imwrite(tmp_path / "z.tif", np.zeros((9, 8, 10), np.uint8), metadata=metadata, **options)
    with Image.open(tmp_path / "z.tif") as stack:
        saved = {"description": stack.tag_v2[270], "compression": compression, "resolution": 2}
        stack.copy().save(tmp_path / "a.tif", **saved)
    source = open_image(tmp_path / "a.tif")
    assert_windows_match(source, np.zeros((8, 10, 1), np.uint8))
    assert source.spacing == (((0.5, 0.5), "µm") if options else None)


def test_a_file_of_an_ome_set_is_read_without_opening_the_other_series(tmp_path, monkeypatch):
    ome_set(tmp_path, [(size, [blotches(20, 30, size, bands=1)]) for size in range(1, 5)])
    (tmp_path / "2.tif").rename(tmp_path / "renamed.tif")
    opened, original = set(), tifffile.TiffFile.__init__

    def recording(tiff, file, **options):
        opened.add(str(file))
        original(tiff, file, **options)

    monkeypatch.setattr(tifffile.TiffFile, "__init__", recording)
    source = open_image(tmp_path / "renamed.tif")
    assert_windows_match(source, blotches(20, 30, 3, bands=1))
    assert source.spacing == ((3, 3), "µm") and opened == {str(tmp_path / "renamed.tif")}
