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
_POSITION_GRID = 37
_GRAPH_VERSION = 2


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
    from safetensors.numpy import load_file

    from labelfield.features.dinov2_graph import assemble

    if settings.version != _GRAPH_VERSION:
        raise InputError(
            f"the model needs version {settings.version} of the backbone's graph; upgrade labelfield"
        )
    try:
        weights = load_file(weights_path)
        depth = sum(name.endswith("norm1.weight") for name in weights)
        return assemble(weights, [int(tap * depth) for tap in settings.taps], settings.weight_levels)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{weights_path}: not the weights of a DINOv2 model ({error})") from error


def dinov2(graph: Path | bytes) -> Network:
    session = _session(graph)

    def resampling(size: int) -> np.ndarray:
        identity = np.eye(_POSITION_GRID, dtype=np.float32)
        return cv2.resize(identity, (_POSITION_GRID, size), interpolation=cv2.INTER_CUBIC)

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
        raise InputError(f"{graph if isinstance(graph, Path) else 'backbone'}: not an ONNX model") from error
