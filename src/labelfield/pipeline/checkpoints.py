"""How far the labelling of a large image has come, kept on disk so that a later run can go on from there."""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.outputs.folder import CHECKPOINT
from labelfield.runtime.files import atomic
from labelfield.runtime.records import flatten, rebuild

_SECONDS_BETWEEN = 60


class Checkpoints:
    """The state that goes with the .npy rasters in a scratch folder: nested tuples of numbers and arrays."""

    def __init__(self, scratch: Path) -> None:
        self._path, self._saved_at = scratch / CHECKPOINT, time.monotonic()

    def load(self) -> Any:
        if not self._path.exists():
            return None
        with np.load(self._path) as arrays:
            return rebuild(json.loads(arrays["structure"].item()), arrays)

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= _SECONDS_BETWEEN

    def save(self, state: tuple[Any, ...]) -> None:
        arrays: dict[str, Any] = {}
        structure = json.dumps(flatten(state, arrays, "state"))
        with atomic(self._path) as partial:
            np.savez(partial, structure=structure, **arrays)
            # After a power cut, the state must not speak of pixels that never reached the disk.
            for path in (*self._path.parent.glob("*.npy"), partial):
                with path.open("r+b") as stream:
                    os.fsync(stream.fileno())
        self._saved_at = time.monotonic()
