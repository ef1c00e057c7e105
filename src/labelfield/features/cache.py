"""A bounded cache of feature maps on disk, keyed by what they were computed from."""

import hashlib
import io
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from labelfield.runtime.files import atomic, cache_folder

LIMIT_BYTES = 2 << 30
_FOLDERS = 64  # Each is trimmed on its own, so that a write never lists the whole cache.


def cached(method: str, pixels: np.ndarray, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """What `compute` makes of `pixels`, read back if the same `method` has been run on them before."""
    key = hashlib.sha256(f"{method} {pixels.shape} {pixels.dtype}".encode())
    key.update(np.ascontiguousarray(pixels).data)
    path = cache_folder() / "features" / str(key.digest()[0] % _FOLDERS) / f"{key.hexdigest()}.npz"
    if (content := read_entry(path)) is not None:
        return list(np.load(io.BytesIO(content)).values())
    maps, buffer = compute(), io.BytesIO()
    np.savez(buffer, *maps)
    write_entry(path, buffer.getvalue())
    with suppress(OSError):
        _drop_least_recent(path.parent)
    return maps


def read_entry(path: Path) -> bytes | None:
    """What `write_entry` kept at `path`; None if it is gone, or damaged in any way."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    content = stored[:-4]
    return content if content and stored[-4:] == _check_bytes(content) else None


def write_entry(path: Path, content: bytes) -> None:
    """Keep `content` with a checksum. A full or read-only disk costs time, not the result."""
    with suppress(OSError), atomic(path) as partial:
        partial.write_bytes(content + _check_bytes(content))


def _check_bytes(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def _drop_least_recent(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.iterdir()]
    room = LIMIT_BYTES // _FOLDERS
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink()
