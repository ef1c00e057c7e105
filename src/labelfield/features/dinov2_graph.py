"""Assemble an ONNX graph of DINOv2 (Oquab et al., 2023) from its published weights.

The graph computes the published function in another basis, chosen so that it survives 8-bit products.
Each layer norm's gain and centring are folded into the neighbouring matrices, and the residual stream is
rotated, which spreads its few huge channels over all the others (Ashkboos et al., 2024, "QuaRot").
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_PIXEL_MEAN, _PIXEL_SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_HEAD_WIDTH = 64
_EPSILON = 1e-6
_FUSED = "com.microsoft"


class _Graph:
    """Collects nodes; arrays among a node's inputs become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"{operator}{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def linear(self, inputs: str, matrix: np.ndarray, bias: np.ndarray, levels: int) -> str:
        if not levels:
            return self.add("Add", self.add("MatMul", inputs, matrix), bias)
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / levels
        rounded = np.rint(matrix / step).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", inputs, rounded, step, "", bias, domain=_FUSED)

    def normalise(self, stream: str, width: int) -> str:
        return self.add("SimplifiedLayerNormalization", stream, np.ones(width), axis=-1, epsilon=_EPSILON)

    def _constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        single = value.astype(np.float32) if value.dtype.kind == "f" else value
        self.constants.append(numpy_helper.from_array(single, name))
        return name


def assemble(weights: Mapping[str, np.ndarray], taps: Sequence[int], levels: int) -> bytes:
    """A graph from 8-bit `patches` (1, N, 14 * 14 * 3) to (1, 1 + N, width) tokens for each tap.

    `rows` and `columns` are the matrices that resample the grid of position embeddings. `taps` count layers
    from 1; the model's last layer is given as published, the others normalised in the rotated basis.
    Weights are rounded to `levels` each side of zero, or with 0 not at all.
    """
    width = weights["layernorm.weight"].size
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (width, 1))
    rotation = signs * cv2.dct(np.eye(width), flags=cv2.DCT_ROWS)
    into_stream = rotation - rotation.mean(axis=0)

    def reader(norm: str, layer: str) -> tuple[np.ndarray, np.ndarray]:
        matrix = weights[f"{layer}.weight"].T
        bias = weights[f"{norm}.bias"] @ matrix + weights[f"{layer}.bias"]
        return rotation.T @ (weights[f"{norm}.weight"][:, None] * matrix), bias

    def writer(layer: str, scale: str) -> tuple[np.ndarray, np.ndarray]:
        scaled = weights[f"{scale}.lambda1"][:, None] * into_stream
        return weights[f"{layer}.weight"].T @ scaled, weights[f"{layer}.bias"] @ scaled

    graph = _Graph()
    side = math.isqrt(weights["embeddings.position_embeddings"].shape[1] - 1)
    stream = _embed(graph, weights, into_stream, side)
    normal, outputs = graph.normalise(stream, width), []
    for depth in range(1, max(taps) + 1):
        at = f"encoder.layer.{depth - 1}."
        heads = [
            graph.linear(normal, *reader(at + "norm1", f"{at}attention.attention.{part}"), levels)
            for part in ("query", "key", "value")
        ]
        mixed = graph.add("MultiHeadAttention", *heads, num_heads=width // _HEAD_WIDTH, domain=_FUSED)
        change = graph.linear(mixed, *writer(at + "attention.output.dense", at + "layer_scale1"), levels)
        stream = graph.add("Add", stream, change)
        wide = graph.linear(graph.normalise(stream, width), *reader(at + "norm2", at + "mlp.fc1"), levels)
        active = graph.add("Gelu", wide, domain=_FUSED)
        change = graph.linear(active, *writer(at + "mlp.fc2", at + "layer_scale2"), levels)
        stream = graph.add("Add", stream, change)
        normal = graph.normalise(stream, width)
        if f"encoder.layer.{depth}.norm1.weight" not in weights:
            published = rotation.T * weights["layernorm.weight"]
            outputs.append(graph.linear(normal, published, weights["layernorm.bias"], levels=0))
        elif depth in taps:
            outputs.append(normal)
    return _serialise(graph, outputs, side)


def _embed(graph: _Graph, weights: Mapping[str, np.ndarray], into_stream: np.ndarray, side: int) -> str:
    kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    kernel = kernel / _PIXEL_SPREAD[:, None]
    bias = weights["embeddings.patch_embeddings.projection.bias"] - (_PIXEL_MEAN @ kernel).sum(axis=(0, 1))
    matrix = kernel.reshape(-1, len(bias)) / 255
    patches = graph.add("Cast", "patches", to=TensorProto.FLOAT)
    tokens = graph.linear(patches, matrix @ into_stream, bias @ into_stream, levels=0)

    positions = weights["embeddings.position_embeddings"][0] @ into_stream
    by_row = graph.add("MatMul", "rows", positions[1:].reshape(side, -1))
    by_row = graph.add("Reshape", by_row, np.array([-1, side, len(bias)]))
    grid = graph.add("Reshape", graph.add("MatMul", "columns", by_row), np.array([1, -1, len(bias)]))
    class_token = weights["embeddings.cls_token"] @ into_stream + positions[0]
    return graph.add("Concat", class_token, graph.add("Add", tokens, grid), axis=1)


def _serialise(graph: _Graph, outputs: Sequence[str], side: int) -> bytes:
    inputs = [
        helper.make_tensor_value_info("patches", TensorProto.UINT8, [1, "tokens", "pixels"]),
        helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["height", side]),
        helper.make_tensor_value_info("columns", TensorProto.FLOAT, ["width", side]),
    ]
    tokens = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "dinov2", inputs, tokens, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)],
        ir_version=9,
    )
    return model.SerializeToString()
