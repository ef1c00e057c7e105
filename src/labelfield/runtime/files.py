"""Writing files so that a reader never sees half of one."""

import os
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

_PARTIAL = ".partial-labelfield-"
_ABANDONED_SECONDS = 3600


class WriteError(OSError):
    """A file could not be written. Its `filename` is the one that the user knows."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix to write to; it replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{_PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}"
    partial = path.with_name(prefix + secrets.token_hex(6) + path.suffix)
    try:
        with writing(path):
            yield partial
            try:
                partial.replace(path)
            except FileNotFoundError:  # Another writer of `path` finished meanwhile, and cleared this file.
                path.stat()
    finally:
        partial.unlink(missing_ok=True)
    _clear_partial_files(path.parent, prefix)


def _clear_partial_files(folder: Path, superseded: str) -> None:
    """Delete what killed processes left: files with the prefix `superseded`, and any that are long idle."""
    for partial in folder.glob(_PARTIAL + "*"):
        with suppress(OSError):
            is_abandoned = time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS
            if is_abandoned or partial.name.startswith(superseded):
                partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in an error such as a full disk, which otherwise names no file, or a temporary one."""
    try:
        yield
    except ConnectionError, WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno, f"cannot write it: {error.strerror or error}", str(path)) from error


def cache_folder() -> Path:
    """Where things that can be computed again are kept."""
    return Path(os.environ.get("LABELFIELD_CACHE") or user_cache_path("labelfield"))
