import json
import os
from dataclasses import make_dataclass

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scenes import scenes

from labelfield import InputError, Segmenter, load
from labelfield.estimators.migration import migrate
from labelfield.runtime.records import flatten, rebuild, stored_as


@pytest.fixture(scope="module")
def model():
    return Segmenter(features="filters", validate=False).fit(*scenes([0]))


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.lf")
    return tmp_path / "model.lf"


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-1],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content.replace(b"tile_side", b"tile_size"),
        lambda content: b"",
    ],
    ids=["cut short", "a flipped bit", "a changed header", "empty"],
)
def test_a_damaged_file_is_named(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"model\.lf.*damaged"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["labelfield"])
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    save_file(arrays, path, {"labelfield": json.dumps(header | {"version": 99})})
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load(path)


def test_a_failed_save_leaves_the_old_file(model, path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr("labelfield.estimators.modelfile.save", lambda *_: "not bytes")
    with pytest.raises(TypeError):
        model.save(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


def test_saving_replaces_nothing_but_a_model(model, path, tmp_path):
    model.save(path)
    (photo := tmp_path / "photo.png").write_bytes(b"a photograph")
    os.mkfifo(pipe := tmp_path / "pipe")
    for other in (photo, pipe, tmp_path):
        with pytest.raises(InputError, match=other.name):
            model.save(other)
    assert photo.read_bytes() == b"a photograph"
    assert pipe.is_fifo()


def test_a_renamed_class_and_field_keep_their_place_in_the_file():
    before = stored_as("renamed")(make_dataclass("Before", ["old"]))
    description = flatten(before(3), {}, "model")
    after = stored_as("renamed", new="old")(make_dataclass("After", ["new"]))
    assert rebuild(migrate(description, 1), {}) == after(3)
    assert flatten(after(3), {}, "model") == description


def test_a_subclass_is_saved_as_the_estimator_that_it_extends(model, tmp_path):
    own = make_dataclass("Own", [("note", str, "")], bases=(Segmenter,))(**model.get_params())
    own.model_ = model.model_
    own.save(tmp_path / "own.lf")
    assert load(tmp_path / "own.lf").get_params() == model.get_params()
