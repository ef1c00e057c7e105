"""Which mask values are which classes."""

import pickle

import numpy as np
import pytest
import tifffile
from labelled_files import indexed, named, photo, refusal, stripe_names, stripes, write
from scipy.ndimage import gaussian_filter

from labelfield import load_dataset
from labelfield.images.tiles import Window, cut_tiles

BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (200, 10, 10), (10, 200, 10)


def folder(root, *masks, suffix="png", lists=None):
    for number, mask in enumerate(masks):
        write(root, {f"images/{number}.png": photo(), f"masks/{number}.{suffix}": mask})
    return write(root, lists or {})


@pytest.mark.parametrize(
    ("values", "listed", "ignore", "expected"),
    [
        ((0, 1, 255), None, None, ["0", "1", ""]),
        ((0, 255), None, None, ["0", "255"]),
        ((0, 127, 255), None, None, ["0", "127", "255"]),
        ((85, 170, 255), None, None, ["85", "170", "255"]),
        ((0, 100, 255), None, None, ["0", "100", ""]),
        ((0, 100, 255), None, "none", ["0", "100", "255"]),
        ((0, 1, 2, 255), None, 0, ["", "1", "2", ""]),
        ((0, 255), "a b", None, ["a", "b"]),
        ((1, 2), "a b", None, ["a", "b"]),
        ((1, 255), "a b", None, ["b", ""]),
        ((0, 255), "crack", None, ["background", "crack"]),
        ((0, 128, 255), "a b c", None, ["a", "b", "c"]),
        ((0, 1, 2, 3), "a b c", 0, ["", "a", "b", "c"]),
        ((0, 1, 2), "a b c", 0, ["", "b", "c"]),
        ((0, 1, 2), "a b c", "b", ["a", "", "c"]),
        ((0, 1, 9), "a b", [9], ["a", "b", ""]),
        ((0, 1, 2), "a b a", None, ["a", "b", "a"]),
        ((0, 1), "__ignore__ _background_ cup", None, ["background", "cup"]),
        (((0, 0, 0), (3, 0, 0), (1, 0, 0)), "a b c d", None, ["a", "d", "b"]),
        ((BLACK, RED, GREEN), None, None, ["#000000", "#c80a0a", "#0ac80a"]),
        ((BLACK, RED, GREEN), None, 0, ["", "#c80a0a", "#0ac80a"]),
        ((BLACK, RED, GREEN), "a b c", "#C80A0A", ["#000000", "", "#0ac80a"]),
        ((BLACK, RED), "a b", None, ["a", "b"]),
        (((*RED, 255), (0, 0, 0, 0), (*GREEN, 255)), None, None, ["#c80a0a", "", "#0ac80a"]),
        (((0, 0, 0, 0), (0, 0, 0, 255)), "a b", None, ["a", "b"]),
    ],
)
def test_values_become_classes(tmp_path, values, listed, ignore, expected):
    folder(tmp_path, stripes(*values), lists=listed and {"classes.txt": listed.replace(" ", "\n")})
    assert stripe_names(load_dataset(tmp_path, ignore=ignore), len(values)) == expected


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("classes.txt", "sea\r\n\r\n land \r\n\r\n", (0, 1)),
        ("Classes.TXT", "# value: name\n7: land\n3: sea", (3, 7)),
        ("classes.txt", "0 sea\n5 land", (0, 5)),
        ("_classes.csv", '\ufeffLegend\n"CLASS";"Pixel value"\n;\nland;0\nsea;4.0\n', (4, 0)),
        ("class_dict.csv", "name,r,g,b\nland, 0, 0, 0\nsea, 255, 255, 255", (255, 0)),
        ("classes.csv", "name,colour\nland,#0ac80a\nsea,#c80a0a", (RED, GREEN)),
        ("labelmap.txt", "# label:color_rgb:parts:actions\nsea:200,10,10::\nland:0,0,0::", (0, 1)),
        ("label_colors.txt", "0 0 0 land\n200 10 10 sea", (RED, BLACK)),
        ("data.yaml", "names: {1: sea, 0: land}", (1, 0)),
    ],
)
def test_class_lists(tmp_path, name, text, values):
    folder(tmp_path, stripes(*values), lists={name: text})
    assert stripe_names(load_dataset(tmp_path), 2) == ["sea", "land"]


def test_palette_indices_and_colours_are_kept(tmp_path):
    dataset = load_dataset(folder(tmp_path, indexed(stripes(0, 3, 255), [BLACK, WHITE, GREEN, RED])))
    np.testing.assert_array_equal(dataset.samples[0].read_mask(), stripes(0, 3, 255))
    assert dataset.classes.colours == (BLACK, WHITE, GREEN, RED)


@pytest.mark.parametrize(
    "other", [indexed(stripes(2, 0, 1), [RED, GREEN, BLACK]), stripes(BLACK, RED, GREEN)]
)
def test_files_that_look_alike_read_alike(tmp_path, other):
    dataset = load_dataset(folder(tmp_path, indexed(stripes(0, 1, 2), [BLACK, RED, GREEN]), other))
    np.testing.assert_array_equal(named(dataset, 0), named(dataset, 1))
    assert len(dataset.classes) == 3


def test_black_and_white_in_every_encoding(tmp_path):
    encodings = (stripes(0, 255), stripes(0, 1, dtype=bool), indexed(stripes(1, 0), [WHITE, BLACK]))
    dataset = load_dataset(folder(tmp_path, *encodings, stripes(BLACK, WHITE)))
    assert [stripe_names(dataset, 2, index) for index in range(4)] == [["0", "255"]] * 4


def test_deep_and_float_masks(tmp_path):
    folder(tmp_path, stripes(1000, np.nan, 2, dtype="f4"), stripes(2, 1000, -1, dtype=">i4"), suffix="tif")
    assert "--ignore" in refusal(tmp_path)
    dataset = load_dataset(tmp_path, ignore=-1)
    assert [stripe_names(dataset, 3, index) for index in (0, 1)] == [["1000", "", "2"], ["2", "1000", ""]]
    assert dataset.classes.values == (2, 1000)
    assert "whole numbers" in refusal(folder(tmp_path, stripes(0, 0.5, dtype="f4"), suffix="tif"))


def test_a_masks_nodata_is_unlabelled(tmp_path):
    folder(tmp_path, stripes(0), suffix="tif")
    tifffile.imwrite(tmp_path / "masks/0.tif", stripes(1, 2, 9), extratags=[(42113, "s", 0, "9")])
    assert stripe_names(load_dataset(tmp_path), 3) == ["1", "2", ""]
    assert stripe_names(load_dataset(tmp_path, ignore="none"), 3) == ["1", "2", "9"]


@pytest.mark.parametrize("strays", [[1], [254, 254], [128], [3, 37, 200], list(range(40, 240, 15))])
def test_stray_greys_do_not_make_white_unlabelled(tmp_path, strays):
    mask = stripes(0, 255)
    mask[: len(strays), 4] = strays
    assert "--binary" in refusal(folder(tmp_path, mask))
    np.testing.assert_array_equal(load_dataset(tmp_path, binary=True).samples[0].read_mask(), mask >= 128)


def test_a_rare_class_beside_unlabelled_pixels_is_no_stray(tmp_path):
    mask = stripes(0, 255)
    mask[4:7, 4:10] = 1
    np.testing.assert_array_equal(
        load_dataset(folder(tmp_path, mask), binary=True).samples[0].read_mask(), mask
    )


def test_transparent_palette_entries_are_unlabelled(tmp_path):
    picture = indexed(stripes(0, 1, 2), [BLACK, RED, GREEN])
    picture.info["transparency"] = 0
    assert stripe_names(load_dataset(folder(tmp_path, picture)), 3) == ["", "1", "2"]


@pytest.mark.parametrize("data", ["", "set.yaml"])
def test_ultralytics_masks_follow_their_mapping(tmp_path, data):
    config = "masks_dir: maps\nnames: {0: wall, 1: sky}\nlabel_mapping: {0: ignore_label, 1: 0, 2: 1, 7: 0}"
    write(
        tmp_path, {"images/train/a.png": photo(), "maps/train/a.png": stripes(0, 1, 2, 7), "set.yaml": config}
    )
    dataset = load_dataset(tmp_path / data)
    assert (dataset.classes.names, stripe_names(dataset, 4)) == (("wall", "sky"), ["", "wall", "sky", "wall"])


def test_binary_leaves_borders_unlabelled(tmp_path):
    dataset = load_dataset(folder(tmp_path, stripes(0, 1, 255, 2)), binary=True)
    assert stripe_names(dataset, 4) == ["background", "foreground", "", "foreground"]


@pytest.mark.parametrize("count", [12, 40, 300])
def test_binary_merges_numbered_objects(tmp_path, count):
    mask = np.zeros(24 * 32, np.uint16)
    mask[: 2 * count : 2] = np.arange(1, count + 1)
    folder(tmp_path, mask.reshape(24, 32), suffix="tif")
    np.testing.assert_array_equal(
        load_dataset(tmp_path, binary=True).samples[0].read_mask().ravel(), mask > 0
    )


def test_many_scattered_classes_are_not_instances(tmp_path):
    mask = np.random.default_rng(0).integers(-10, 30, (24, 32)).clip(0).astype(np.uint8)
    assert len(load_dataset(folder(tmp_path, mask)).classes) == 30


@pytest.mark.parametrize("values", [(0, 1, 2), (0, 128, 255), (BLACK, RED, WHITE)])
def test_jpeg_masks_must_be_black_and_white(tmp_path, values):
    assert "PNG" in refusal(folder(tmp_path, stripes(*values), suffix="jpg"))


def test_refusals(tmp_path):
    assert "no labels" in refusal(folder(tmp_path, stripes(255)))
    assert "--ignore sky" in refusal(folder(tmp_path, stripes(0, 1)), ignore="sky")
    assert "limit is 255" in refusal(write(tmp_path, {"classes.txt": "\n".join(f"c{n}" for n in range(300))}))
    assert "UTF-8" in refusal(write(tmp_path, {"classes.txt": "forêt\nmer".encode("cp1252")}))
    assert "#0ac80a" in refusal(
        folder(tmp_path, stripes(RED, GREEN), lists={"labelmap.txt": "a:200,10,10::"})
    )


def test_a_large_mask_is_read_by_windows(tmp_path):
    mask = np.full((2000, 3000), 255, np.uint8)
    mask[100:110, 100:400], mask[1900, 2990] = 0, 1
    for name in ("a.tif", "a_mask.tif"):
        tifffile.imwrite(tmp_path / name, mask, tile=(256, 256), compression="zlib")
    pickled = pickle.dumps(load_dataset(tmp_path).samples[0])
    assert len(pickled) < 5000
    sample = pickle.loads(pickled)
    tiles = [tile.core for tile in cut_tiles(mask.shape, 500) if sample.may_be_labelled(tile.core)]
    assert tiles == [Window(0, 0, 500, 500), Window(1500, 2500, 2000, 3000)]
    for tile in tiles:
        np.testing.assert_array_equal(sample.read_mask(tile), mask[tile.slices])


def one_pair(root, mask, **files):
    return write(root, {"images/a.png": photo(), "masks/a.png": mask} | files)


def blurred_square():
    sharp = np.pad(np.ones((14, 14)), ((5, 5), (9, 9)))
    return sharp, gaussian_filter(sharp, 0.6)


def test_blurred_edges_in_16_bits(tmp_path):
    sharp, blurred = blurred_square()
    one_pair(tmp_path, np.rint(blurred * 65535).astype(np.uint16))
    np.testing.assert_array_equal(load_dataset(tmp_path, binary=True).samples[0].read_mask(), sharp)


def test_the_shades_of_blurred_colours_are_not_classes(tmp_path):
    one_pair(tmp_path, np.rint(blurred_square()[1][..., None] * (255, 255, 0)).astype(np.uint8))
    assert "blurred edges" in refusal(tmp_path)


def test_binary_needs_to_know_the_background(tmp_path):
    one_pair(tmp_path, stripes((255, 255, 255), (255, 0, 0), (0, 255, 0)))
    assert "needs a background" in refusal(tmp_path, binary=True)
    write(tmp_path, {"labelmap.txt": "cat:255,0,0::\ndog:0,255,0::\nbackground:255,255,255::"})
    assert stripe_names(load_dataset(tmp_path, binary=True), 3) == ["background", "foreground", "foreground"]


def test_binary_with_the_background_listed_second(tmp_path):
    one_pair(tmp_path, stripes(0, 1), **{"classes.txt": "cat\nbackground"})
    assert stripe_names(load_dataset(tmp_path, binary=True), 2) == ["cat", "background"]


def test_two_like_blobs_in_one_16_bit_mask_are_asked_about(tmp_path):
    mask = np.zeros((24, 32), np.uint16)
    mask[2:12, 2:12], mask[10:20, 18:28] = 1, 2
    assert "--kind objects or --kind masks" in refusal(one_pair(tmp_path, mask))
    assert load_dataset(tmp_path, kind="objects").samples[0].read_objects().max() == 2


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
def test_bools_saved_by_tifffile_are_not_inverted(tmp_path, name):
    write(tmp_path, {"images/a.png": photo(), f"masks/{name}": stripes(0, 0, 1) > 0})
    np.testing.assert_array_equal(load_dataset(tmp_path).samples[0].read_mask(), stripes(0, 0, 1))


def test_whole_numbers_that_were_stored_inexactly(tmp_path):
    write(tmp_path, {"images/a.png": photo(), "masks/a.tif": stripes(0, 1, 2) * np.float32(0.99999)})
    np.testing.assert_array_equal(load_dataset(tmp_path).samples[0].read_mask(), stripes(0, 1, 2))
