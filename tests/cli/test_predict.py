import io
import json
import sys
from functools import partial

import numpy as np
import pytest
import tifffile
from PIL import Image
from stand_in import blotches, table

from labelfield import Outputs, RegionLabeler, Segmenter, label_files, load, refine


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    images, path = (
        [blotches(48, 64, seed) for seed in range(3)],
        tmp_path_factory.mktemp("model") / "model.lf",
    )
    Segmenter(features="filters", validate=False).fit(
        images, [image.argmax(axis=2) for image in images]
    ).save(path)
    return path


@pytest.fixture
def predict(model, cli):
    Image.fromarray(blotches(48, 64, 9)).save("a.png")
    return partial(cli, "predict", model)


def test_files_hold_what_the_library_predicts(predict, model, tmp_path):
    code, printed, _ = predict("a.png", "-o", "out", "--probabilities", "--overlay", "--polygons", "--rank")
    assert code == 0
    assert "a.png" in printed
    np.testing.assert_array_equal(Image.open("out/a.png"), load(model).predict("a.png"))
    np.testing.assert_array_equal(np.load("out/probabilities/a.npy").argmax(axis=0), Image.open("out/a.png"))
    assert all(
        (tmp_path / "out" / name).exists() for name in ("overlays/a.png", "polygons/a.json", "ranking.csv")
    )
    assert (
        "1 by an earlier run"
        in predict("a.png", "-o", "out", "--probabilities", "--overlay", "--polygons", "--rank", "--resume")[
            1
        ]
    )


def test_a_bad_file_gives_one_line_and_exit_code_2(predict, tmp_path):
    (tmp_path / "b.jpg").write_text("not a picture")
    code, printed, complaints = predict(".", "-o", "out", "--jobs", "2")
    assert (code, len(complaints.splitlines())) == (2, 1)
    assert "b.jpg" in complaints
    assert "1 of 2" in printed
    assert (tmp_path / "out/a.png").exists()


def test_a_model_of_boxes_writes_levels_tags_and_a_mask(predict, tmp_path):
    images = [blotches(48, 64, seed) // 4 for seed in range(8)]
    for image in images:
        image[:24, :32] = 250
    labeler = RegionLabeler(features="filters").fit(images, [[("lamp", 0, 0, 32, 24)]] * 8)
    report = label_files(labeler, "a.png", "out", outputs=Outputs(overlay=True, probabilities=True))
    expected = labeler.predict("a.png")
    assert not report.failures
    assert json.loads((tmp_path / "out/a.json").read_text()) == {
        "levels": expected.levels,
        "tags": expected.tags,
    }
    np.testing.assert_array_equal(Image.open("out/a.png"), expected.mask)
    assert (tmp_path / "out/classes.txt").read_text() == "background\nlamp\n"


def test_a_volume_is_refined_slice_by_slice(cli, tmp_path):
    volume = np.stack([blotches(40, 50, seed) for seed in range(5)])
    scores = np.moveaxis(volume, 3, 1) / 50
    np.save("a.npy", volume)
    (tmp_path / "scores").mkdir()
    np.save("scores/a.npy", scores)
    assert cli("refine", "a.npy", "--scores", "scores", "-o", "out", "--axes", "ZYXC")[0] == 0
    expected = [refine(*pair) for pair in zip(volume, scores, strict=True)]
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), expected)
    np.testing.assert_array_equal(refine(volume, scores, axes="ZYXC"), expected)


def test_objects_are_measured_in_the_given_unit_and_other_files_are_named(predict, tmp_path):
    (tmp_path / "notes.doc").touch()
    code, _, notices = predict(".", "-o", "out", "--objects", "--min-size", "60", "--pixel-size", "2nm")
    rows = table(tmp_path / "out/objects.csv")
    assert (code, "notes.doc" in notices, {row["unit"] for row in rows}) == (0, True, {"nm"})
    assert all(float(row["area"]) == 4 * int(row["pixels"]) >= 240 for row in rows)
    assert "--simplify needs --polygons" in predict("a.png", "-o", "out", "--simplify", "1")[2]


def test_a_name_that_the_terminal_cannot_encode_is_escaped(predict, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", terminal)
    assert predict("a.png", "-o", "细")[0] == 0
    assert terminal.buffer.getvalue().strip().endswith(rb"\u7ec6")


def test_running_out_of_memory_is_one_line(predict, monkeypatch):
    def load(*_):
        raise MemoryError("reading a.lf")

    monkeypatch.setattr("labelfield.estimators.modelfile.load", load)
    assert predict("a.png", "-o", "out")[::2] == (2, "error: out of memory (reading a.lf)\n")
