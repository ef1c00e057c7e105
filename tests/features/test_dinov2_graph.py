"""The assembled graph against a plain forward pass of the published architecture."""

import json

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from skimage.data import astronaut

from labelfield import InputError
from labelfield.features import backbone, networks
from labelfield.features.backbone import PRETRAINED, Backbone
from labelfield.features.dinov2_graph import assemble

RGB = np.ascontiguousarray(astronaut()[60:172, 150:290])
MEAN, SPREAD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def forward(weights, rgb):
    """The last layer's tokens (rows, columns, width)."""

    def linear(x, name):
        return (
            x @ weights[f"{name}.weight"].reshape(len(weights[f"{name}.bias"]), -1).T
            + weights[f"{name}.bias"]
        )

    def norm(x, name):
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    rows, columns = len(rgb) // 14, rgb.shape[1] // 14
    patches = ((rgb / 255 - MEAN) / SPREAD).reshape(rows, 14, columns, 14, 3).transpose(0, 2, 4, 1, 3)
    x = linear(patches.reshape(rows * columns, -1), "embeddings.patch_embeddings.projection")
    first, *positions = weights["embeddings.position_embeddings"][0]
    side = round(len(positions) ** 0.5)
    planes = np.transpose(positions).reshape(-1, side, side)
    x += np.transpose(
        [cv2.resize(one, (columns, rows), interpolation=cv2.INTER_CUBIC).ravel() for one in planes]
    )
    x = np.vstack([weights["embeddings.cls_token"][0] + first, x])
    for layer in range(sum(name.endswith("norm1.weight") for name in weights)):
        at = f"encoder.layer.{layer}."
        q, k, v = (
            linear(norm(x, at + "norm1"), f"{at}attention.attention.{part}")
            .reshape(len(x), -1, 64)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = (softmax(q @ k.mT / 8, axis=2) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + linear(mixed, at + "attention.output.dense") * weights[at + "layer_scale1.lambda1"]
        wide = linear(norm(x, at + "norm2"), at + "mlp.fc1")
        x = (
            x
            + linear(wide * (1 + erf(wide / 2**0.5)) / 2, at + "mlp.fc2")
            * weights[at + "layer_scale2.lambda1"]
        )
    return norm(x, "layernorm")[1:].reshape(rows, columns, -1)


def random_weights(side=5, width=128):
    """Four layers, in values that bfloat16 holds exactly."""
    shapes = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    plain = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 1 + side**2, width)}
    for at in (f"encoder.layer.{layer}." for layer in range(4)):
        shapes |= {
            f"{at}attention.{part}": (width, width)
            for part in ("attention.query", "attention.key", "attention.value", "output.dense")
        }
        shapes |= {
            at + "norm1": (width,),
            at + "norm2": (width,),
            at + "mlp.fc1": (2 * width, width),
            at + "mlp.fc2": (width, 2 * width),
        }
        plain |= {f"{at}layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    for name, shape in shapes.items():
        plain |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    return {
        name: np.float32(rng.integers(-64, 65, shape) / (512 if len(shape) in (2, 4) else 64))
        for name, shape in plain.items()
    }


def mean_cosine(found, truth):
    return np.mean(np.vecdot(found, truth) / np.linalg.norm(found, axis=2) / np.linalg.norm(truth, axis=2))


def test_the_graph_of_random_weights_on_another_position_grid():
    weights = random_weights()
    np.testing.assert_allclose(
        networks.dinov2(assemble(weights, [4], 0))(RGB)[-1], forward(weights, RGB), atol=1e-3
    )


def test_the_rounded_graph_of_the_published_weights(pretrained):
    truth = forward(load_file(backbone._find(PRETRAINED)), RGB)
    assert mean_cosine(pretrained.feature_maps(RGB)[-1], truth) > 0.99


def test_a_shallower_backbone_gives_the_same_early_maps_and_one_more(pretrained):
    whole, cut = pretrained.feature_maps(RGB), pretrained.shallower(7).feature_maps(RGB)
    np.testing.assert_array_equal(cut[:-1], whole[:2])
    assert mean_cosine(whole[1], whole[2]) < mean_cosine(cut[-1], whole[1]) < 0.99
    assert pretrained.shallower(12) is pretrained


def test_the_forward_pass_equals_transformers(pretrained):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    pixels = torch.tensor((RGB / 255 - MEAN) / SPREAD).float().permute(2, 0, 1)[None]
    with torch.inference_mode():
        truth = transformers.AutoModel.from_pretrained(PRETRAINED)(pixels).last_hidden_state[0, 1:].numpy()
    found = forward(load_file(backbone._find(PRETRAINED)), RGB)
    np.testing.assert_allclose(found.reshape(truth.shape), truth, atol=5e-3)


def test_bfloat16_weights(tmp_path):
    weights, header, content = random_weights(), {}, b""
    for name, values in weights.items():
        halves = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        header[name] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": [len(content), len(content + halves)],
        }
        content += halves
    text = json.dumps(header).encode()
    (tmp_path / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + content)
    assert mean_cosine(Backbone.open(tmp_path).feature_maps(RGB)[-1], forward(weights, RGB)) > 0.99


def test_weights_with_registers_are_refused(tmp_path):
    registers = {"embeddings.register_tokens": np.ones((1, 4, 128), np.float32)}
    save_file(random_weights() | registers, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="with registers"):
        Backbone.open(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [lambda old: old[: len(old) // 2], lambda old: old[:9000] + bytes(999) + old[9999:], lambda old: b""],
)
def test_damaged_cache_entries_are_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("LABELFIELD_CACHE", str(tmp_path / "cache"))
    save_file(random_weights(), tmp_path / "model.safetensors")

    def tokens():
        monkeypatch.setattr(backbone, "_sessions", {})
        return Backbone.open(tmp_path).feature_maps(RGB, cache=True)

    expected, entries = tokens(), list((tmp_path / "cache").rglob("*.*"))
    assert {entry.suffix for entry in entries} == {".onnx", ".npz"}
    for entry in entries:
        entry.write_bytes(damage(entry.read_bytes()))
    np.testing.assert_array_equal(tokens(), expected)
