"""Writing files so that a reader never sees half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


class WriteError(OSError):
    """A file could not be written. Its `filename` is the one that the user knows."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix to write to; it replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in an error such as a full disk, which otherwise names no file, or a temporary one."""
    try:
        yield
    except (ConnectionError, WriteError):
        raise
    except OSError as error:
        raise WriteError(error.errno, f"cannot write it: {error.strerror or error}", str(path)) from error


def cache_folder() -> Path:
    """Where things that can be computed again are kept."""
    return Path(os.environ.get("LABELFIELD_CACHE") or user_cache_path("labelfield"))
