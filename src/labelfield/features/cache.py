"""A bounded cache of feature maps on disk, keyed by what they were computed from."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from labelfield.runtime.files import atomic, cache_folder

LIMIT_BYTES = 2 << 30
_SHELVES = 64  # Each shelf is trimmed on its own, so that a write never lists the whole cache.


def cached(method: str, pixels: np.ndarray, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """What `compute` makes of `pixels`, read back if the same `method` has been run on them before."""
    key = hashlib.sha256(f"{method} {pixels.shape} {pixels.dtype}".encode())
    key.update(np.ascontiguousarray(pixels).data)
    path = cache_folder() / "features" / str(key.digest()[0] % _SHELVES) / f"{key.hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        os.utime(path)
        return list(stored.values())
    maps = compute()
    with suppress(OSError):  # A full or read-only disk costs time, not the result.
        with atomic(path) as partial:
            np.savez(partial, *maps)
        _drop_least_recent(path.parent)
    return maps


def _drop_least_recent(shelf: Path) -> None:
    entries = [(path.stat(), path) for path in shelf.iterdir()]
    room = LIMIT_BYTES // _SHELVES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink()
