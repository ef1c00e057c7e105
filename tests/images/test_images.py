import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from stand_in import blotches

from labelfield import InputError
from labelfield.images.containers import pictures
from labelfield.images.listing import list_images
from labelfield.images.opening import open_image, open_stack, with_bands
from labelfield.images.tiles import Window, cut_tiles
from labelfield.images.views import as_displayed

RGB = blotches(30, 41)
WINDOW = Window(3, 5, 21, 18)


def assert_reads(source, expected):
    source, expected = pickle.loads(pickle.dumps(source)), np.atleast_3d(expected)
    assert (source.shape, source.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(source.read(), expected, strict=True)
    np.testing.assert_array_equal(source.read(WINDOW), expected[WINDOW.slices])


def saved(path, pixels, **options):
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


@pytest.mark.parametrize("suffix", ["png", "bmp", "webp", "ppm", "tif"])
def test_lossless_formats(tmp_path, suffix):
    assert_reads(open_image(saved(tmp_path / f"a.{suffix}", RGB, lossless=True)), RGB)


def test_content_decides_the_format(tmp_path):
    assert_reads(open_image(saved(tmp_path / "a.jpg", RGB, format="PNG")), RGB)


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_16_bit_png_keeps_its_depth(tmp_path, bands):
    deep = np.random.default_rng(0).integers(2**16, size=(30, 41, bands), dtype=np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), deep[..., [2, 1, 0, 3][:bands]] if bands > 1 else deep)
    assert_reads(open_image(tmp_path / "a.png"), deep)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = saved(tmp_path / f"a.{suffix}", RGB, exif=exif)
    if suffix == "tif":  # ImageJ and GDAL pass over the tag, so masks made in them lie on the stored pixels.
        assert_reads(open_image(path), RGB)
    with Image.open(path) as picture:
        assert_reads(as_displayed(open_image(path)), np.array(ImageOps.exif_transpose(picture)))


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_palette_gives_colours_or_indices(tmp_path, suffix):
    picture = Image.fromarray(RGB).quantize(9)
    path = saved(tmp_path / f"a.{suffix}", picture)
    assert_reads(open_image(path), np.array(picture.convert("RGB")))
    assert_reads(open_image(path, raw=True), np.array(picture))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_becomes_rgb(tmp_path, suffix):
    path = saved(tmp_path / f"a.{suffix}", Image.fromarray(RGB).convert("CMYK"))
    with Image.open(path) as picture:
        np.testing.assert_allclose(open_image(path).read(), np.array(picture.convert("RGB"), int), atol=1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_alpha_is_dropped_or_kept_or_marks_nodata(tmp_path, suffix):
    def with_alpha(alpha, colour=RGB):
        return open_image(saved(tmp_path / f"{alpha.sum()}.{suffix}", np.dstack([colour, alpha])))

    opaque = np.full(RGB.shape[:2], 255, np.uint8)
    assert_reads(with_alpha(opaque), RGB)
    assert_reads(with_bands(with_alpha(opaque), 4), np.dstack([RGB, opaque]))
    infrared = blotches(30, 41, seed=1)[..., 0]
    assert_reads(with_alpha(infrared), np.dstack([RGB, infrared]))

    cut_out = opaque.copy()
    cut_out[:10] = 0
    source = with_alpha(cut_out, np.zeros_like(RGB))
    assert source.shape[2] == 3
    np.testing.assert_array_equal(source.missing(source.read()), cut_out == 0)


def test_grey_is_the_same_as_one_band_and_as_rgb(tmp_path):
    grey, as_rgb = RGB[..., 0], RGB[..., [0, 0, 0]]
    assert_reads(with_bands(open_image(saved(tmp_path / "a.png", grey)), 3), as_rgb)
    assert_reads(with_bands(open_image(saved(tmp_path / "b.png", as_rgb)), 1), grey)
    assert_reads(with_bands(open_image(RGB), 1), RGB)


def test_npy_axes(tmp_path):
    cube = np.random.default_rng(0).random((6, 30, 41)).astype(">f4")
    np.save(tmp_path / "first.npy", cube)
    np.save(tmp_path / "last.npy", np.moveaxis(cube, 0, 2))
    expected = np.moveaxis(cube, 0, 2).astype(np.float32)
    assert_reads(open_image(tmp_path / "last.npy"), expected)
    assert_reads(open_image(tmp_path / "first.npy", axes="cyx"), expected)
    assert_reads(open_stack(tmp_path / "first.npy", axes="ZYX").slices[4], expected[..., 4])
    for axes, message in ((None, "axes="), ("TYX", "stack of 6"), ("ABC", "give Y, X")):
        with pytest.raises(InputError, match=message):
            open_image(tmp_path / "first.npy", axes=axes)


def test_arrays():
    assert_reads(open_image(RGB[..., 0] > 99), (RGB[..., 0] > 99).astype(np.uint8))
    with pytest.raises(InputError, match="bands first"):
        open_image(np.moveaxis(RGB, 2, 0))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "deep.png", "a.npy"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_truncated_file_is_named(tmp_path, name, share):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(60, 60, 3), dtype=np.uint8)
    if name == "a.npy":
        np.save(path, noise)
    else:
        cv2.imwrite(str(path), noise.astype(np.uint16) * 257 if name == "deep.png" else noise)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        open_image(path).read()


def test_pixel_limit_is_ours_and_needs_only_the_header(tmp_path):
    def claiming(side):
        data = bytearray(saved(tmp_path / "a.png", RGB).read_bytes())
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        (tmp_path / "a.png").write_bytes(data)
        return open_image(tmp_path / "a.png")

    assert claiming(20_000).shape == (20_000, 20_000, 3)
    with pytest.raises(InputError, match="tiled TIFF"):
        claiming(40_000)


def test_windows_share_one_decoding_until_the_file_changes(tmp_path, monkeypatch):
    decodings, decode = [], pictures._Picture._decode
    monkeypatch.setattr(pictures._Picture, "_decode", lambda self: decodings.append(1) or decode(self))
    source = open_image(saved(tmp_path / "a.png", RGB))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(source.read, [tile.core for tile in cut_tiles(source.grid, 8)]))
    assert len(decodings) == 1
    assert_reads(open_image(saved(tmp_path / "a.png", RGB // 200)), RGB // 200)


def test_a_picture_that_is_read_again_and_again_is_kept_and_safe_from_its_readers(tmp_path, monkeypatch):
    decodings, decode = [], pictures._Picture._decode
    monkeypatch.setattr(pictures._Picture, "_decode", lambda self: decodings.append(1) or decode(self))
    source = open_image(saved(tmp_path / "a.png", RGB))
    for _ in range(5):
        np.testing.assert_array_equal(pixels := source.read(), RGB)
        pixels[:] = 0
    assert len(decodings) == 2


def test_listing_skips_litter_and_repeats(tmp_path):
    for name in ("b.PNG", "a.jpg", "._a.jpg", "Thumbs.db", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "inner.png").mkdir()
    assert list_images([tmp_path, tmp_path / "a.jpg"]) == [tmp_path / "a.jpg", tmp_path / "b.PNG"]
    with pytest.raises(InputError, match="no images"):
        list_images([tmp_path / "inner.png"])


def test_listing_says_what_it_passed_over(tmp_path):
    for name in ("a.png", "a.pgw", "a.png.aux.xml", ".hidden", "b.czi", "c.txt"):
        (tmp_path / name).touch()
    (tmp_path / "more").mkdir()
    passed_over = {}
    assert list_images([tmp_path], passed_over=passed_over) == [tmp_path / "a.png"]
    assert [path.name for path in passed_over] == ["b.czi", "c.txt", "more"]
    assert "OME-TIFF" in passed_over[tmp_path / "b.czi"]
    with pytest.raises(InputError, match=r"Zeiss.*OME-TIFF"):
        open_image(tmp_path / "b.czi")


@pytest.mark.parametrize(
    ("mode", "transparency"), [("P", 1), ("P", b"\xff\x00"), ("L", 1), ("RGB", (1, 1, 1))]
)
def test_transparent_colours_are_alpha(tmp_path, mode, transparency):
    values = RGB[..., 0] % 3
    path = saved(tmp_path / "a.png", Image.fromarray(values).convert(mode), transparency=transparency)
    mask, image = open_image(path, raw=True), open_image(path)
    assert mask.has_alpha
    np.testing.assert_array_equal(mask.read()[..., [0, -1]], np.dstack([values, 255 * (values != 1)]))
    np.testing.assert_array_equal(image.missing(image.read()), values == 1)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_not_taken_for_its_first_frame(tmp_path, suffix):
    path = saved(tmp_path / f"a.{suffix}", RGB, save_all=True, append_images=[Image.fromarray(255 - RGB)])
    with pytest.raises(InputError, match="animation"):
        open_image(path)
