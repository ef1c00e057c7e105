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

from labelfield.images.tiles import Window
from labelfield.napari.sparse import SparseArray
from labelfield.runtime.files import atomic

_SAMPLED_SIDE = 256


class StrokeCopy(NamedTuple):
    """What was painted on one layer."""

    path: Path
    classes: tuple[str, ...]
    blocks: dict[Window, np.ndarray]
    """As in `SparseArray`."""

    def additions(self, paint: Any) -> Iterator[tuple[Window, np.ndarray]]:
        """The windows in which it has paint where a layer's data has none, each with both together."""
        for place, block in self.blocks.items():
            window = place.overlap(Window.whole(paint.shape))
            present = paint[window.slices]
            both = np.where(present, present, block[window.within(place).slices])
            if not np.array_equal(both, present):
                yield window, both


def folder_for(pixels: Any, grid: tuple[int, ...]) -> Path:
    """The folder of copies for an image whose strokes have the shape `grid`.

    It is named by a sample of the middle slice, so `pixels` may be lazy, or a level of lower resolution.
    """
    leading, (height, width) = pixels.shape[: len(grid) - 2], pixels.shape[len(grid) - 2 : len(grid)]
    steps = (slice(None, None, -(-side // _SAMPLED_SIDE)) for side in (height, width))
    sample = np.asarray(pixels[(*(length // 2 for length in leading), *steps)])
    digest = hashlib.sha256(repr(grid).encode() + sample.tobytes()).hexdigest()
    return user_data_path("labelfield") / "strokes" / digest[:32]


def write_copy(path: Path, paint: SparseArray, classes: tuple[str, ...]) -> None:
    """Replace the copy at `path`. If nothing is painted, there is none."""
    if not paint.any():
        path.unlink(missing_ok=True)
        return
    with atomic(path) as partial:
        np.savez_compressed(
            partial, classes=classes, places=list(paint.blocks), blocks=list(paint.blocks.values())
        )


def earlier_copy(own: Path, paint: Any) -> StrokeCopy | None:
    """The newest copy beside the path `own` that would add to a layer's data."""
    for path in sorted(set(own.parent.glob("[!.]*.npz")) - {own}, key=lambda path: -path.stat().st_mtime_ns):
        # A power cut can leave a damaged file, which must not hide the others.
        with (
            suppress(KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error),
            path.open("rb") as file,
        ):
            stored = np.load(file)
            places = (Window(*edges) for edges in stored["places"].tolist())
            copy = StrokeCopy(
                path, tuple(stored["classes"].tolist()), dict(zip(places, stored["blocks"], strict=True))
            )
            if any(copy.additions(paint)):
                return copy
    return None
