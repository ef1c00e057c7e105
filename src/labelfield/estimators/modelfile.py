"""The model file: safetensors arrays, with the structure that holds them as JSON metadata. No pickle."""

import hashlib
import json
import os
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from labelfield.errors import InputError
from labelfield.estimators.migration import migrate
from labelfield.runtime.files import atomic
from labelfield.runtime.records import UnknownRecordError, flatten, rebuild

FORMAT_VERSION = 3
_KEY = "labelfield"
# Importing an estimator's module registers every record that it can hold.
_ESTIMATORS = {
    "Segmenter": "labelfield.estimators.segmenter",
    "RegionLabeler": "labelfield.estimators.region_labeler",
}


def save_model(path: Path, estimator: str, parameters: dict[str, Any], model: Any) -> None:
    check_replaceable(path)
    arrays: dict[str, np.ndarray] = {}
    content = {
        "estimator": estimator,
        "parameters": {name: flatten(value, arrays, name) for name, value in parameters.items()},
        "model": flatten(model, arrays, "model"),
    }
    header = {"version": FORMAT_VERSION, "checksum": _checksum(content, arrays), "content": content}
    with atomic(path) as temporary:
        temporary.write_bytes(save(arrays, {_KEY: json.dumps(header)}))


def load(path: str | os.PathLike[str], features: str | os.PathLike[str] | None = None) -> Any:
    """The fitted `Segmenter` or `RegionLabeler` in a file.

    `features` is where the backbone is on this machine, if it is neither cached nor where it was.
    """
    content, arrays = _read(Path(path))
    kind = getattr(import_module(_ESTIMATORS[content["estimator"]]), content["estimator"])
    estimator = kind(**{name: rebuild(value, arrays) for name, value in content["parameters"].items()})
    adjust = None if features is None else partial(_with_backbone_at, features)
    try:
        estimator.model_ = rebuild(content["model"], arrays, adjust)
    except UnknownRecordError as error:
        raise InputError(
            f"{path}: holds a record {error.args[0]!r}; first import the module that defines it"
        ) from error
    return estimator


def _with_backbone_at(features: str | os.PathLike[str], record: Any) -> Any:
    from labelfield.features.backbone import Backbone

    return record.moved_to(features) if isinstance(record, Backbone) else record


def check_replaceable(path: Path) -> None:
    """Raise `InputError` if anything is at `path` but a model or an empty, ordinary file."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the name of the model file to write")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_model(path))):
        raise InputError(f"{path}: exists and is not a labelfield model; choose another name")


def _is_model(path: Path) -> bool:
    with suppress(SafetensorError, OSError), safe_open(path, "numpy") as file:
        return _KEY in (file.metadata() or {})
    return False


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            is_newer = header["version"] > FORMAT_VERSION
            arrays = {} if is_newer else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        is_whole = is_newer or header["checksum"] == _checksum(header["content"], arrays)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a labelfield model, or a damaged one") from error
    if is_newer:
        raise InputError(
            f"{path}: has format version {header['version']}, newer than the {FORMAT_VERSION} "
            "that this release reads; upgrade labelfield"
        )
    if not is_whole:
        raise InputError(f"{path}: the model file is damaged (its checksum does not match)")
    content = header["content"]
    content["model"] = migrate(content["model"], header["version"])
    return content, arrays


def _checksum(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
