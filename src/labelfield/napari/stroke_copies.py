"""Copies of the strokes on disk, found again by the content of their image. This knows no Qt or napari.

Each layer of strokes has a file of its own, so painting on an image never replaces its earlier strokes.
"""

import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_data_path

from labelfield.runtime.files import atomic

_SAMPLED_SIDE = 256


class StrokeCopy(NamedTuple):
    """The painted slices of one layer."""

    path: Path
    classes: tuple[str, ...]
    positions: np.ndarray
    """(N, axes before height and width): where each slice lies."""
    slices: np.ndarray
    """(N, height, width): 0 where unpainted, or else one more than the class."""

    def adds_to(self, strokes: np.ndarray) -> bool:
        """Whether it has paint where `strokes` have none."""
        return any(painted[strokes[at] == 0].any() for at, painted in self._each_slice())

    def add_to(self, strokes: np.ndarray) -> None:
        """Fill in the unpainted pixels of `strokes`."""
        for at, painted in self._each_slice():
            np.copyto(strokes[at], painted, where=strokes[at] == 0)

    def _each_slice(self) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        return zip(map(tuple, self.positions), self.slices, strict=True)


def folder_for(pixels: Any, grid: tuple[int, ...]) -> Path:
    """The folder of copies for an image whose strokes have the shape `grid`.

    It is named by a sample of the middle slice, so `pixels` may be lazy, or a level of lower resolution.
    """
    leading, (height, width) = pixels.shape[: len(grid) - 2], pixels.shape[len(grid) - 2 : len(grid)]
    steps = (slice(None, None, -(-side // _SAMPLED_SIDE)) for side in (height, width))
    sample = np.asarray(pixels[(*(length // 2 for length in leading), *steps)])
    digest = hashlib.sha256(repr(grid).encode() + sample.tobytes()).hexdigest()
    return user_data_path("labelfield") / "strokes" / digest[:32]


def write_copy(path: Path, strokes: np.ndarray, classes: tuple[str, ...]) -> None:
    """Replace the copy at `path`. If nothing is painted, there is none."""
    is_painted = strokes.any(axis=(-2, -1))
    if not is_painted.any():
        path.unlink(missing_ok=True)
        return
    with atomic(path) as partial:
        np.savez_compressed(
            partial, classes=classes, positions=np.argwhere(is_painted), slices=strokes[is_painted]
        )


def earlier_copy(own: Path, strokes: np.ndarray) -> StrokeCopy | None:
    """The newest copy beside the path `own` that would add to `strokes`."""
    for path in sorted(set(own.parent.glob("[!.]*.npz")) - {own}, key=lambda path: -path.stat().st_mtime_ns):
        # A power cut can leave a damaged file, which must not hide the others.
        with suppress(ValueError, EOFError, zipfile.BadZipFile, zlib.error), path.open("rb") as file:
            stored = np.load(file)
            copy = StrokeCopy(path, tuple(stored["classes"].tolist()), stored["positions"], stored["slices"])
            if copy.adds_to(strokes):
                return copy
    return None
