"""Folders that last until the benchmark ends."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp


def scratch_folder() -> Path:
    return Path(mkdtemp(dir=_root().name))


@cache
def _root() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="labelfield-benchmark-")
