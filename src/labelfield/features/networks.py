"""The two kinds of pretrained network, both run by ONNX Runtime: DINOv2, and a user's own graph."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from labelfield.errors import InputError
from labelfield.runtime.records import stored_as

Network = Callable[[np.ndarray], list[np.ndarray]]
"""From 8-bit RGB pixels to float32 feature maps (rows, columns, width), shallow to deep."""

DINOV2_PATCH = 14
_GRAPH_VERSION = 2
_STORED_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@stored_as("dinov2_graph")
@dataclass(frozen=True)
class GraphSettings:
    """How DINOv2's published weights become a graph."""

    version: int = _GRAPH_VERSION
    """Of the way that it is assembled."""
    taps: tuple[float, ...] = (0.25, 0.5, 0.75, 1.0)
    """The layers whose tokens it gives, as fractions of the depth."""
    weight_levels: int = 64
    """Weights are rounded to this many levels each side of zero, or with 0 not at all. With more, the 8-bit
    product of an x86 processor that lacks VNNI could overflow."""


def assemble_dinov2(weights_path: Path, settings: GraphSettings) -> bytes:
    """The ONNX graph for a file of published weights."""
    from safetensors import SafetensorError

    from labelfield.features.dinov2_graph import assemble

    if settings.version != _GRAPH_VERSION:
        raise InputError(
            f"the model needs version {settings.version} of the backbone's graph; upgrade labelfield"
        )
    try:
        weights = _read_weights(weights_path)
        if "embeddings.register_tokens" in weights:
            raise InputError(f"{weights_path}: DINOv2 with registers is not supported; export it to ONNX")
        if (patch := weights["embeddings.patch_embeddings.projection.weight"].shape[-1]) != DINOV2_PATCH:
            raise InputError(
                f"{weights_path}: has patches of {patch} pixels, not {DINOV2_PATCH}; export it to ONNX"
            )
        depth = sum(name.endswith("norm1.weight") for name in weights)
        taps = [max(int(tap * depth), 1) for tap in settings.taps]
        return assemble(weights, taps, settings.weight_levels)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{weights_path}: not the weights of a DINOv2 model ({error})") from error


def _read_weights(path: Path) -> dict[str, np.ndarray]:
    """As float32. NumPy has no bfloat16, which is the upper half of a float32."""
    from safetensors import deserialize

    weights = {}
    for name, tensor in deserialize(path.read_bytes()):
        if tensor["dtype"] not in _STORED_TYPES:
            raise InputError(f"{path}: holds weights of type {tensor['dtype']}; save them as float32")
        values = np.frombuffer(tensor["data"], _STORED_TYPES[tensor["dtype"]]).reshape(tensor["shape"])
        weights[name] = from_bfloat16(values) if tensor["dtype"] == "BF16" else values.astype(np.float32)
    return weights


def from_bfloat16(halves: np.ndarray) -> np.ndarray:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def dinov2(graph: bytes) -> Network:
    session = _session(graph)
    side = session.get_inputs()[1].shape[1]  # Of the grid of position embeddings.

    def resampling(size: int) -> np.ndarray:
        identity = np.eye(side, dtype=np.float32)
        return cv2.resize(identity, (side, size), interpolation=cv2.INTER_CUBIC)

    def run(rgb: np.ndarray) -> list[np.ndarray]:
        rows, columns = rgb.shape[0] // DINOV2_PATCH, rgb.shape[1] // DINOV2_PATCH
        patches = rgb.reshape(rows, DINOV2_PATCH, columns, -1).swapaxes(1, 2).reshape(1, rows * columns, -1)
        feed = {"patches": patches, "rows": resampling(rows), "columns": resampling(columns)}
        return [tokens[0, 1:].reshape(rows, columns, -1) for tokens in session.run(None, feed)]

    return run


def own_graph(path: Path) -> Network:
    """A graph from (1, 3, H, W) RGB in 0..1, of any size, to one or more (1, D, h, w) feature maps."""
    session = _session(path)

    def run(rgb: np.ndarray) -> list[np.ndarray]:
        planes = rgb.transpose(2, 0, 1)[None] / np.float32(255)
        try:
            outputs = session.run(None, {session.get_inputs()[0].name: planes})
            if not all(np.isfinite(output).all() for output in outputs):
                raise ValueError("it gave NaN or infinity")
            return [np.ascontiguousarray(output[0].transpose(1, 2, 0), np.float32) for output in outputs]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(
                f"{path}: a backbone must map one float32 (1, 3, H, W) image of any size "
                f"to (1, D, h, w) features ({' '.join(str(error).split())})"
            ) from error

    return run


def _session(graph: Path | bytes) -> Any:
    # Its official builds report usage to Microsoft, unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Images and tiles run in parallel instead.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        if isinstance(graph, bytes):  # Our own graph is sound, so the cause is another, such as memory.
            raise
        raise InputError(f"{graph}: not an ONNX model") from error
