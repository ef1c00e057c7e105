import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from labelled_files import write
from PIL import Image
from scenes import NAMES, rough_scores, scene, write_scenes, write_scores

import labelfield


@pytest.fixture
def data(tmp_path):
    return write_scenes(tmp_path / "data")


def test_train_predict_and_evaluate_agree(cli, data):
    code, printed, _ = cli("train", data, "-o", "model.lf", "--features", "filters")
    assert code == 0
    assert "classifier alone" in printed
    assert "whole model" in printed
    cli("predict", "model.lf", data / "test/images", "-o", "out")
    hits = [np.equal(Image.open(f"out/{seed}.png"), scene(seed)[1]) for seed in (10, 11)]
    figures = json.loads(cli("evaluate", "model.lf", data, "--json")[1])
    assert figures["accuracy"] == pytest.approx(np.mean(hits))
    assert figures["accuracy"] > 0.97
    assert tuple(figures["iou"]) == NAMES


def test_outside_scores_are_learned_from_and_refined(cli, data, tmp_path):
    write_scores(tmp_path / "scores", [0, 1, 2, 3, 10, 11])
    assert cli("train", data, "-o", "model.lf", "--scores", "scores")[0] == 0
    assert json.loads(cli("evaluate", "model.lf", data, "--scores", "scores", "--json")[1])["accuracy"] > 0.97
    assert cli("predict", "model.lf", data / "test/images", "-o", "out")[0] == 2

    names = data / "classes.txt"
    assert cli("refine", data / "test/images", "--scores", "scores", "-o", "out", "--classes", names)[0] == 0
    image, mask = scene(10)
    np.testing.assert_array_equal(Image.open("out/10.png"), labelfield.refine(image, rough_scores(mask, 10)))
    assert Path("out/classes.txt").read_text().split() == list(NAMES)


def test_several_folders_of_scores_serve_a_list_of_files(data, tmp_path):
    folders, paths = [tmp_path / "first", tmp_path / "second"], sorted((data / "test/images").iterdir())
    for folder in folders:
        write_scores(folder, [0, 1, 2, 3, 10, 11])
    model = labelfield.Segmenter(validate=False).fit(data, scores=folders)
    np.testing.assert_array_equal(model.predict(paths, scores=folders)[1], model.predict(paths[1], folders))


def test_refine_pairs_equal_stems_with_their_longer_names(cli, tmp_path):
    write_scores(tmp_path / "scores", [0, 1])
    for seed, folder in enumerate("ab"):
        write(tmp_path, {f"{folder}/x.png": scene(seed)[0]})
        Path(f"scores/{seed}.npy").rename(f"scores/{folder}_x.npy")
    assert cli("refine", "a", "b", "--scores", "scores", "-o", "out")[0] == 0
    assert np.mean(scene(1)[1] == Image.open("out/b_x.png")) > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere", "-o", "model.lf"], "nowhere"),
        (["data", "-o", "data/classes.txt"], "not a labelfield model"),
        (["data", "-o", "model.lf", "--depth", "3"], "--depth"),
        (["data", "-o", "model.lf", "--preset", "he"], "he2006"),
        (["data", "-o", "model.lf", "--features", "filter"], "no such backbone"),
        (["data", "-o", "model.lf", "--features", "filters", "--rgb-bands", "0,1,3"], "--rgb-bands"),
    ],
)
def test_a_mistake_gives_one_line_and_exit_code_2(cli, data, arguments, cause):
    code, printed, complaints = cli("train", *arguments)
    assert (code, printed) == (2, "")
    assert cause in complaints.splitlines()[-1]
    assert (data / "classes.txt").read_text().split() == list(NAMES)


def test_the_demo_finds_the_motorcycle_and_runs_twice(cli):
    assert cli("demo", "-o", "demo")[0] == 0
    code, printed, _ = cli("demo", "-o", "demo")
    assert code == 0
    assert Path(printed.split()[-1]).is_file()
    names, labels = Path("demo/labels/classes.txt").read_text().split(), Image.open("demo/labels/unseen.png")
    places = [(330, 220), (600, 60), (200, 460)]
    assert [names[labels.getpixel(place)] for place in places] == ["motorcycle", "workshop", "floor"]


def test_the_version_is_the_package_s(cli):
    assert cli("--version")[:2] == (0, f"labelfield {version('labelfield')}\n")


def test_help_imports_nothing_heavy():
    code = "import sys, labelfield.cli; print({'numpy', 'numba', 'cv2', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
