"""How far the labelling of a large image has come, kept on disk so that a later run can go on from there."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from labelfield.images.tiles import Window
from labelfield.outputs.folder import CHECKPOINT
from labelfield.runtime.files import atomic

State = dict[str, np.ndarray]

_SECONDS_BETWEEN = 60


class Checkpoints:
    """The state that goes with the rasters, as .npy files, in a scratch folder."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._saved_at = scratch, time.monotonic()

    def load(self) -> State | None:
        if not (self._scratch / CHECKPOINT).exists():
            return None
        with np.load(self._scratch / CHECKPOINT) as arrays:
            return dict(arrays)

    def save_if_due(self, state: Callable[[], State]) -> None:
        if time.monotonic() - self._saved_at < _SECONDS_BETWEEN:
            return
        with atomic(self._scratch / CHECKPOINT) as partial:
            np.savez(partial, **state())  # type: ignore[arg-type]
            # After a power cut, the state must not speak of pixels that never reached the disk.
            for path in (*self._scratch.glob("*.npy"), partial):
                with path.open("r+b") as stream:
                    os.fsync(stream.fileno())
        self._saved_at = time.monotonic()


def stored(name: str, records: Mapping[Window, Iterable[object]]) -> State:
    """Records of arrays and numbers, by window, as part of a state."""
    state = {
        f"{name} {i} {j}": np.asarray(value)
        for i, record in enumerate(records.values())
        for j, value in enumerate(record)
    }
    return state | {name: np.array(list(records))}


def restored(name: str, state: State, fields: int) -> Iterator[tuple[Window, list[np.ndarray]]]:
    for i, edges in enumerate(state[name].tolist()):
        yield Window(*edges), [state[f"{name} {i} {j}"] for j in range(fields)]
