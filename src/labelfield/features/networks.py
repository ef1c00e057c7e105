"""The two kinds of pretrained network, both run by ONNX Runtime: DINOv2, and a user's own graph."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from labelfield.errors import InputError
from labelfield.runtime.files import atomic, cache_folder

Network = Callable[[np.ndarray], list[np.ndarray]]
"""From 8-bit RGB pixels to float32 feature maps (rows, columns, width), shallow to deep."""

DINOV2_PATCH = 14
_POSITION_GRID = 37
GRAPH_VERSION = 2
"""Raised whenever the assembled graph changes, so that nothing cached from an older one is used."""


def graph_path(checksum: str) -> Path:
    """Where the graph assembled from DINOv2 weights with this checksum is kept."""
    return cache_folder() / "backbones" / f"dinov2-{GRAPH_VERSION}-{checksum}.onnx"


def assemble_dinov2(weights_path: Path, checksum: str) -> bytes:
    """Make the graph for the published weights, and keep it for later runs."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from labelfield.features.dinov2_graph import assemble

    try:
        weights = load_file(weights_path)
        depth = sum(name.endswith("norm1.weight") for name in weights)
        graph = assemble(weights, taps=(depth // 4, depth // 2, 3 * depth // 4, depth), quantise=True)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{weights_path}: not the weights of a DINOv2 model ({error})") from error
    with suppress(OSError), atomic(graph_path(checksum)) as partial:
        partial.write_bytes(graph)
    return graph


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
