"""A pretrained backbone: found by name or path, and known by the checksum of its weights."""

import functools
import hashlib
import os
import threading
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import numpy as np

from labelfield.errors import InputError, option
from labelfield.features import networks
from labelfield.features.cache import cached, read_entry, write_entry
from labelfield.runtime.files import cache_folder
from labelfield.runtime.records import stored_as

PRETRAINED = "facebook/dinov2-small"
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
"""Models name their backbone by checksum, so a later upload to the hub must not take its place."""
_CHECKSUM = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_PRETRAINED_LAYERS = 12
_WEIGHTS = "model.safetensors"
_PROBE_SIDE = 448  # A multiple of every usual stride.

_sessions: dict[str, networks.Network] = {}
"""The running networks by `Backbone.cache_key`, as one takes a while to start."""
_loading = threading.RLock()


@stored_as("backbone")
@dataclass(frozen=True)
class Backbone:
    name: str
    """The hub name, or the path of a DINOv2 folder or an ONNX file."""
    checksum: str
    patch: int
    """The sides of an input are multiples of this."""
    graph: networks.GraphSettings = networks.GraphSettings()  # noqa: RUF009
    """Unused by an ONNX file, which is its own graph."""

    @classmethod
    def open(cls, features: str | os.PathLike[str]) -> Backbone:
        """Load "pretrained", a folder with DINOv2's published files, or an ONNX file."""
        path = _find(name := _name(features))
        backbone = cls(name, _checksum(path), networks.DINOV2_PATCH)
        network = backbone.load()
        return backbone if path.suffix == ".safetensors" else replace(backbone, patch=_stride(network, path))

    def moved_to(self, features: str | os.PathLike[str]) -> Backbone:
        """This backbone, with its weights at another place; `InputError` if they are not there."""
        moved = replace(self, name=_name(features))
        moved._weights()
        return moved

    def shallower(self, layers: int) -> Backbone:
        """This backbone, ended after so many of the default's 12 layers, with that layer as its last map.

        A deeper DINOv2 ends at the same fraction of its depth. An ONNX file cannot be cut, and gives itself.
        """
        last = layers / _PRETRAINED_LAYERS
        if last >= self.graph.taps[-1] or _find(self.name).suffix != ".safetensors":
            return self
        taps = (*(tap for tap in self.graph.taps if tap < last), last)
        return replace(self, graph=replace(self.graph, taps=taps))

    @property
    def cache_key(self) -> str:
        """Tells this backbone's features from all others."""
        return hashlib.sha256(repr((self.checksum, *astuple(self.graph))).encode()).hexdigest()

    def feature_maps(self, rgb: np.ndarray, *, cache: bool = False) -> list[np.ndarray]:
        """Float32 maps (rows, columns, width) that span 8-bit `rgb`, from shallow layers to the last."""

        def compute() -> list[np.ndarray]:
            return [_to_bfloat16(found) for found in self.load()(rgb)]

        # Rounded either way, so that the cache never changes a result.
        halves = cached(self.cache_key, rgb, compute) if cache else compute()
        return list(map(networks.from_bfloat16, halves))

    def load(self) -> networks.Network:
        """The network with exactly these weights; `InputError` if they cannot be had."""
        with _loading:
            if self.cache_key not in _sessions:
                _sessions[self.cache_key] = self._start()
            return _sessions[self.cache_key]

    def _start(self) -> networks.Network:
        kept = cache_folder() / "backbones" / f"dinov2-{self.cache_key}.onnx"
        if (graph := read_entry(kept)) is None:
            if (path := self._weights()).suffix != ".safetensors":
                return networks.own_graph(path)
            write_entry(kept, graph := networks.assemble_dinov2(path, self.graph))
        return networks.dinov2(graph)

    def _weights(self) -> Path:
        if _checksum(path := _find(self.name)) != self.checksum:
            raise InputError(
                f"{self.name}: not the weights that the model was trained with "
                f"(SHA-256 {self.checksum}); give their path with {option('features')}"
            )
        return path


def _stride(network: networks.Network, path: Path) -> int:
    """The pixels to a cell of the network's coarsest map."""
    maps = network(np.zeros((_PROBE_SIDE, 2 * _PROBE_SIDE, 3), np.uint8))
    for rows, columns, width in (found.shape for found in maps):
        if not 1.5 * rows < columns < 2.5 * rows:
            raise InputError(
                f"{path}: every output must be a (1, D, h, w) map that spans the image, "
                f"but one is (1, {width}, {rows}, {columns}) for {_PROBE_SIDE} x {2 * _PROBE_SIDE} pixels"
            )
    return round(_PROBE_SIDE / min(map(len, maps)))


def _checksum(path: Path) -> str:
    return _remembered_checksum(path, path.stat().st_mtime_ns)


@functools.cache
def _remembered_checksum(path: Path, modified: int) -> str:
    """Remembered, for the plugin opens the backbone at every stroke."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _name(features: str | os.PathLike[str]) -> str:
    return PRETRAINED if features in ("pretrained", PRETRAINED) else str(Path(features).absolute())


def _find(name: str) -> Path:
    if name == PRETRAINED:
        return _download()
    path = Path(name, _WEIGHTS) if Path(name).is_dir() else Path(name)
    if not path.is_file():
        raise InputError(
            f"{path}: no such backbone; "
            f"{option('features')} takes pretrained, filters, a DINOv2 folder or an ONNX file"
        )
    return path


def _download() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = try_to_load_from_cache(PRETRAINED, _WEIGHTS, revision=_REVISION)
    is_cached = isinstance(found, str)
    if is_cached and _checksum(path := Path(str(found))) == _CHECKSUM:
        return path
    try:
        return Path(hf_hub_download(PRETRAINED, _WEIGHTS, revision=_REVISION, force_download=is_cached))
    except Exception as error:  # The hub passes on its HTTP client's errors too.
        raise InputError(
            f"{PRETRAINED}: {'damaged in the cache' if is_cached else 'not cached'}, and the download failed "
            f"({type(error).__name__}). "
            f"Give a local folder that holds its {_WEIGHTS} with {option('features', 'PATH')}, "
            f"or train with {option('features', 'filters')}"
        ) from error


def _to_bfloat16(values: np.ndarray) -> np.ndarray:
    """Round float32 to bfloat16, which keeps its range and converts far faster than float16."""
    return ((values.view(np.uint32) + np.uint32(0x8000)) >> 16).astype(np.uint16)
