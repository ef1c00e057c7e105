"""An outside model's scores, in whatever form they come, as class probabilities on an image's pixels."""

import math
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.arrays import open_array
from labelfield.images.containers.npy import map_npy, open_npy
from labelfield.images.files import reading
from labelfield.images.names import stem_of
from labelfield.images.opening import images_in, open_stack
from labelfield.images.score_channels import array_channels, file_channels
from labelfield.images.score_forms import (
    channels_in_picture,
    class_axis,
    judge_values,
    refuse_nan,
    refuse_other_labels,
)
from labelfield.images.source import ImageSource, Stack
from labelfield.images.tiles import Window

Planes = Callable[[Window], np.ndarray]
"""Gives a window of the stored values, with the channels first."""

_LABEL_TRUST = 0.7
"""The probability that a hard label gets for itself. The rest is spread over all the classes."""
_MAX_SCORE = 1e5
# A file's kind is judged from all of it up to this size, and from rows spread over it beyond.
_JUDGED_VALUES, _JUDGED_ROWS = 2**25, 64


class ScoreSource(ImageSource):
    """Float32 probabilities on an image's grid, one band to a class, interpolated linearly."""

    def __init__(
        self,
        name: str,
        planes: Planes,
        stored_shape: tuple[int, ...],
        grid: tuple[int, ...],
        class_count: int | None,
        nodata: float | None = None,
    ) -> None:
        """`stored_shape` has the channels first. Pixels that hold `nodata` favour no class."""
        self.name, self.dtype = name, np.dtype(np.float32)
        self._planes, self._stored, self._nodata = planes, stored_shape[1:], nodata
        values = _judged_values(planes, stored_shape)
        if nodata is not None:
            missing = self._missing(values)
            values = np.zeros_like(values) if missing.all() else values[:, None, ~missing]
        self.kind, class_count = judge_values(name, values, class_count)
        self.shape = (*grid, class_count)

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        if self._stored == self.grid:
            return self._probabilities(self._scores(self._planes(window)))
        places = [
            np.clip((np.r_[span] + 0.5) * stored / size - 0.5, 0, stored - 1)
            for span, stored, size in zip(window.slices, self._stored, self.grid, strict=True)
        ]
        covering = Window(*(int(at[0]) for at in places), *(int(np.ceil(at[-1])) + 1 for at in places))
        scores = self._scores(self._planes(covering))
        for axis in reversed(range(len(places))):
            scores = _blend(scores, places[axis] - covering.start[axis], axis + 1)
        return self._probabilities(scores)

    def _missing(self, stored: np.ndarray) -> np.ndarray:
        return ((stored == self._nodata) | np.isnan(stored)).any(axis=0)

    def _scores(self, stored: np.ndarray) -> np.ndarray:
        """Stored values as new float32 ones that can be interpolated, one plane to a class."""
        scores = np.array(stored, np.float32, order="C")
        missing = None if self._nodata is None else self._missing(stored)
        if missing is not None:
            scores[:, missing] = 0.5 if self.kind == "probabilities" else 0
        refuse_nan(self.name, scores)
        count = self.bands
        if self.kind in ("labels", "black and white"):
            labels = (scores[0] if self.kind == "labels" else scores[0] > 0).astype(np.int64)
            if missing is not None:
                labels[missing] = UNLABELLED
            refuse_other_labels(self.name, labels, count)
            is_label = np.equal.outer(np.arange(count), labels)
            return is_label * np.float32(_LABEL_TRUST) + np.float32((1 - _LABEL_TRUST) / count)
        scores.clip(-_MAX_SCORE if self.kind == "logits" else 0, _MAX_SCORE, out=scores)
        if len(scores) == 1:
            return np.concatenate([np.zeros_like(scores) if self.kind == "logits" else 1 - scores, scores])
        return scores

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.kind == "logits":
            scores -= scores.max(axis=0)
            np.exp(scores.clip(-40, None, out=scores), out=scores)  # Lower would give slow denormals.
        scores += np.float32(1e-12)  # Where every score is zero, the classes are equally likely.
        scores /= scores.sum(axis=0)
        return np.ascontiguousarray(np.moveaxis(scores, 0, -1))


def open_scores(scores: Any, image: ImageSource, class_count: int | None = None) -> ScoreSource:
    """The probabilities in a file, an array or a CPU tensor. Without `class_count`, the scores tell it.

    Scores are probabilities or logits, with channels first or last, at any resolution along y and x. One
    channel scores the second of two classes, unless it holds whole numbers: those are class indices.
    """
    if isinstance(scores, ScoreSource):
        return scores
    return _open(scores, open_stack(image), class_count)


def open_stack_scores(scores: Any, stack: Stack, class_count: int | None = None) -> Stack:
    """The probabilities for each slice of a stack. The channels may also come just before y and x."""
    source = scores if isinstance(scores, ScoreSource) else _open(scores, stack, class_count)
    slices = tuple(map(source.plane, range(source.grid[0]))) if stack.axes else (source,)
    return Stack(slices, stack.axes, stack.shape, name=source.name)


def _open(scores: Any, stack: Stack, class_count: int | None) -> ScoreSource:
    """A stack's scores are one source, whose first axis runs over all the slices."""
    first, nodata = stack.slices[0], None
    if not isinstance(scores, str | os.PathLike):
        name = f"the scores for {stack.name if stack.axes else first.name}"
        if np.ma.is_masked(scores):
            scores, nodata = scores.astype(np.float32).filled(np.nan), np.nan
        # NumPy can take neither a tensor's gradient nor its bfloat16.
        array = scores.detach().float() if hasattr(scores, "detach") else scores
        array = array if isinstance(getattr(array, "dtype", None), np.dtype) else np.asarray(array)
        stored = array_channels(name, array, stack, class_count, partial(open_array, array, name))
    elif (path := Path(scores)).suffix.lower() == ".npy":
        with reading(name := str(path)):
            stored = array_channels(name, map_npy(path)(), stack, class_count, partial(open_npy, path))
    else:
        name, stored = str(path), file_channels(path, stack)
        # A nodata value such as 0 is a score too.
        nodata = None if stored.nodata is None or 0 <= stored.nodata <= UNLABELLED else stored.nodata
        if stored.valid is not None and nodata is None:
            nodata = np.nan
    bands = stored.bands - (stored.has_alpha and stored.bands == 2)
    if stored.path and stored.path.suffix.lower() != ".npy":
        if bands == 3 and stored.dtype == np.uint8 and stored.valid is None:
            values = _judged_values(partial(_bands_first, stored), (3, *stored.grid))
            bands = channels_in_picture(name, values)
        class_axis(name, {2: (bands, stored.grid[-2], stored.grid[-1])}, first, class_count)
    planes, grid = partial(_bands_first, stored, count=bands), (*stored.grid[:-2], *first.grid)
    return ScoreSource(name, planes, (bands, *stored.grid), grid, class_count, nodata)


class ScoreFolder:
    """A folder that holds a file of scores for each image, under the image's stem."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder}: no such folder of scores")
        # A .npy file prevails over a picture of the same stem, which is then most likely its preview.
        files = sorted(images_in(self.folder), key=lambda path: path.suffix.lower() == ".npy")
        self._files = {stem_of(path): path for path in files}

    def find(self, stem: str) -> Path:
        if stem not in self._files:
            raise InputError(f"{self.folder}: no scores for {stem} (expected {stem}.npy, .tif or .png)")
        return self._files[stem]


def _bands_first(source: ImageSource, window: Window, count: int | None = None) -> np.ndarray:
    values = source.read(window)
    if source.valid is not None:
        values = np.where(source.valid.read(window), values, np.float32(np.nan))
    return np.moveaxis(values, -1, 0)[:count]


def _judged_values(planes: Planes, shape: tuple[int, ...]) -> np.ndarray:
    """All the values, or rows from all over, as (channels, rows, width)."""
    channels, *lines, width = shape
    if math.prod(shape) <= _JUDGED_VALUES:
        return planes(Window.whole(shape[1:])).reshape(channels, -1, width)
    numbers = np.linspace(0, math.prod(lines) - 1, _JUDGED_ROWS, dtype=int)
    starts = np.transpose(np.unravel_index(numbers, lines)).tolist()
    rows = [planes(Window(*start, 0, *(at + 1 for at in start), width)) for start in starts]
    return np.concatenate([row.reshape(channels, 1, width) for row in rows], axis=1)


def _blend(scores: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    """Interpolate along an axis, between the whole numbers on either side of `places`."""
    before = places.astype(np.intp)
    values, share = scores.take(before, axis), (places - before).astype(np.float32)
    if share.any():
        after = scores.take(np.ceil(places).astype(np.intp), axis)
        values += share.reshape(-1, *[1] * (scores.ndim - axis - 1)) * (after - values)
    return values
