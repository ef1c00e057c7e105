"""The benchmarks' scores are right, their simulated painter is honest, and their programs still run."""

import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image
from scenes import scene
from sklearn.metrics import accuracy_score, jaccard_score

from benchmarks.harness.meter import cost_of
from benchmarks.harness.mosaic import Tiles
from benchmarks.harness.scores import object_scores, pixel_scores
from benchmarks.harness.sets import DataSet, write_mask
from benchmarks.harness.strokes import correct, dabs, scribble

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets") / "scenes"
    for split, seeds in (("train", range(3)), ("test", [10])):
        (folder / split / "images").mkdir(parents=True)
        for seed in seeds:
            image, mask = scene(seed)
            Image.fromarray(image).save(folder / split / f"images/{seed}.png")
            write_mask(folder / split / f"masks/{seed}.png", mask)
    (folder / "classes.txt").write_text("a\nb\nc\n")
    return DataSet(folder)


def test_pixel_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth, found = rng.choice([0, 1, 3, 255], (2, 9, 9)), rng.integers(5, size=(2, 9, 9))
    pair = truth[truth != 255], found[truth != 255]
    scores = pixel_scores(truth, found)
    assert scores["mIoU"] == pytest.approx(100 * jaccard_score(*pair, labels=[0, 1, 3], average="macro"))
    assert scores["accuracy"] == pytest.approx(100 * accuracy_score(*pair))
    # One class is twice its size, and the other half.
    assert pixel_scores([np.array([0, 1, 1])], [np.array([0, 0, 1])])["area factor"] == pytest.approx(2)


def test_object_scores_count_found_missed_and_spurious_objects():
    truth = np.array([7, 7, 7, 0, 2, 2, 2, 0, 5, 5, 0, 0, 0])
    found = np.array([1, 1, 1, 0, 9, 9, 0, 0, 0, 0, 3, 0, 4])
    expected = {"matched": 100 * 2 / 5, "matched at 0.75": 100 / 6, "count error": 100 / 3}
    assert object_scores([truth], [found]) == pytest.approx(expected)


def test_strokes_are_sparse_and_agree_with_the_truth(data):
    painted = dabs(data, seed=0)
    for image, truth in data.labelled(data.training_masks):
        for strokes in (painted[image], scribble(truth, np.random.default_rng(0))):
            assert 0 < np.mean(strokes != 255) < 0.2
            assert np.array_equal(strokes[strokes != 255], truth[strokes != 255])


def test_a_correction_lands_in_the_middle_of_the_largest_error():
    truths = dict.fromkeys("ab", np.repeat([[0] * 20 + [1] * 20], 40, axis=0))
    found = {name: truth.copy() for name, truth in truths.items()}
    found["a"][2:8, 2:8], found["b"][10:21, 25:36] = 1, 0
    painted = {name: np.full((40, 40), 255) for name in truths}
    correct(painted, truths, found)
    assert (painted["a"] == 255).all() and set(painted["b"].ravel()) == {1, 255}
    assert np.argwhere(painted["b"] == 1).mean(axis=0).tolist() == [15, 30]


def test_a_comparison_prints_a_row_for_each_method(data, monkeypatch, capsys):
    methods = ["labelfield --features filters", "forest"]
    options = [data.folder.parent, "--sets", data.name, "--warm", "--seeds", 0, "--methods", *methods]
    monkeypatch.setattr(sys, "argv", ["dabs", *map(str, options)])
    monkeypatch.setattr("benchmarks.harness.product._cache_after_first_use", lambda *_: data.folder)
    runpy.run_module("benchmarks.dabs", run_name="__main__")
    ours, theirs = (line.split(" | ") for line in capsys.readouterr().out.splitlines()[-2:])
    assert [ours[1], theirs[1]] == methods
    assert float(ours[2]) > 50 and float(theirs[2]) > 50 and theirs[-1].endswith("x) |")


def test_a_mosaic_is_a_geotiff_of_the_test_images(data, tmp_path):
    tiles = Tiles(data, "test")
    image, mask = tiles.mosaic(150, 0)
    with rasterio.open(tiles.write_mosaic(tmp_path / "a.tif", 150)) as raster:
        assert raster.crs and np.array_equal(np.moveaxis(raster.read(), 0, -1), image)
    corner = scene(10)[1][: tiles.side, : tiles.side]
    assert any(np.array_equal(mask[: tiles.side, : tiles.side], one) for one in (corner, corner[:, ::-1]))


@pytest.mark.skipif(sys.platform == "win32", reason="it has no getrusage")
def test_peak_memory_is_that_of_the_command_alone():
    small, large = (cost_of(sys.executable, "-c", f"b'x' * {size}").peak_mb for size in (1, 10**8))
    assert small < 40 and 100 < large < 140


def test_the_benchmarks_import_only_what_labelfield_has():
    # These need libraries or a screen that the tests do without.
    apart = {"unet", "dense_crf", "pgmax_loopy", "pgmax_tree", "stroke"}
    for path in (ROOT / "benchmarks").rglob("[a-z]*.py"):
        if path.stem not in apart:
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
