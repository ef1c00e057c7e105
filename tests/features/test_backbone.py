import os
import subprocess
import sys

import numpy as np
import pytest
from scenes import own_backbone, scenes, write_scenes

import labelfield
from labelfield import InputError, Segmenter
from labelfield.features import backbone, cache
from labelfield.features.backbone import Backbone


def test_the_default_model_learns_and_records_its_backbone(pretrained, tmp_path):
    Segmenter().fit(*scenes(range(3))).save(tmp_path / "model.lf")
    model = labelfield.load(tmp_path / "model.lf")
    assert model.model_.extractor.tokens.backbone == pretrained
    assert model.evaluate(*scenes([10])).miou > 0.85


def test_with_no_network_the_error_names_both_ways_out(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "labelfield", "train", write_scenes(tmp_path / "data"), "-o", "model.lf"]
    run = subprocess.run(command, env=offline, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2
    assert "--features PATH" in run.stderr
    assert "--features filters" in run.stderr
    assert not (tmp_path / "model.lf").exists()


def test_a_users_backbone_is_checked_by_its_checksum_and_can_move(tmp_path, monkeypatch):
    (images, masks), path = scenes(range(3)), own_backbone(tmp_path / "own.onnx")
    model = Segmenter(features=path).fit(images[:2], masks[:2])
    model.save(tmp_path / "model.lf")
    assert model.score(images[2:], masks[2:]) > 0.95

    expected, moved = model.predict(images[2]), path.rename(tmp_path / "moved.onnx")
    own_backbone(path, "MaxPool <kernel_shape = [4, 4], strides = [4, 4]>")
    monkeypatch.setattr(backbone, "_sessions", {})
    with pytest.raises(InputError, match="not the weights"):
        labelfield.load(tmp_path / "model.lf").predict(images[2])
    np.testing.assert_array_equal(labelfield.load(tmp_path / "model.lf", moved).predict(images[2]), expected)


@pytest.mark.parametrize(("operation", "cause"), [("GlobalAveragePool", "spans the image"), ("Log", "NaN")])
def test_a_backbone_that_breaks_the_contract_is_refused(operation, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        Backbone.open(own_backbone(tmp_path / "own.onnx", operation))


def test_a_users_graph_cannot_be_made_shallower(tmp_path):
    own = Backbone.open(own_backbone(tmp_path / "own.onnx"))
    assert own.shallower(3) is own


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    (home := tmp_path / "home").mkdir()
    code = "import sys; from labelfield.features.backbone import Backbone; Backbone.open(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", code, own_backbone(tmp_path / "own.onnx")], env={"HOME": home}, check=True
    )
    assert not list(home.rglob("*onnxruntime*"))


def test_a_file_that_is_no_backbone_is_named(tmp_path):
    (tmp_path / "notes.onnx").write_text("no graph")
    with pytest.raises(InputError, match=r"notes\.onnx: not an ONNX model"):
        Backbone.open(tmp_path / "notes.onnx")


def test_retraining_after_a_label_edit_skips_the_backbone(tmp_path, monkeypatch):
    images, masks = scenes(range(3))
    model = Segmenter(features=own_backbone(tmp_path / "own.onnx")).fit(images, masks)
    used = model.model_.extractor.tokens.backbone
    monkeypatch.setattr(Backbone, "open", lambda _: used)
    monkeypatch.setattr(Backbone, "load", lambda _: pytest.fail("the backbone ran"))
    masks[0][:3, :3] = 1
    assert model.fit(images, masks).model_.extractor.tokens.backbone is used


def test_the_cache_is_bounded_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("LABELFIELD_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "LIMIT_BYTES", 200_000)

    def features(number):
        return cache.cached("test", np.array([number]), lambda: [np.full(128, number)])[0]

    for number in range(400):
        features(number)
    files = list(tmp_path.rglob("*.npz"))
    assert 100_000 < sum(file.stat().st_size for file in files) <= 200_000
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    assert features(399).tolist() == [399] * 128


def test_damaged_weights_in_the_hubs_cache_are_downloaded_again(tmp_path, monkeypatch):
    (weights := tmp_path / "model.safetensors").write_bytes(b"cut short")

    def download(*_, revision, force_download):
        weights.write_bytes(b"whole" if force_download else weights.read_bytes())
        return weights

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: str(weights))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert backbone._find(backbone.PRETRAINED).read_bytes() == b"whole"
