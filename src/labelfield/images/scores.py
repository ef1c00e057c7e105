"""An outside model's scores, in whatever form they come, as class probabilities on an image's pixels."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.arrays import map_npy
from labelfield.images.files import reading
from labelfield.images.opening import images_in, open_image
from labelfield.images.score_forms import (
    channels_in_picture,
    class_axis,
    judge_values,
    refuse_nan,
    refuse_other_labels,
)
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

Planes = Callable[[Window], np.ndarray]
"""Gives a window of the stored values, as channels x height x width."""

_LABEL_TRUST = 0.7
"""The probability that a hard label gets for itself. The rest is spread over all the classes."""
_MAX_SCORE = 1e5
# A file's kind is judged from all of it up to this size, and from rows spread over it beyond.
_JUDGED_VALUES, _JUDGED_ROWS = 2**25, 64


class ScoreSource(ImageSource):
    """Float32 probabilities at the image's size, one band to a class, interpolated bilinearly."""

    def __init__(
        self,
        name: str,
        planes: Planes,
        stored_shape: tuple[int, int, int],
        image: ImageSource,
        class_count: int | None,
        silence: float | None = None,
    ) -> None:
        """Pixels that hold the value `silence` say nothing."""
        self.name, self.dtype = name, np.dtype(np.float32)
        self._planes, self._stored, self._silence = planes, stored_shape[1:], silence
        values = _judged_values(planes, stored_shape)
        if silence is not None:
            silent = self._silent(values)
            values = np.zeros_like(values) if silent.all() else values[:, None, ~silent]
        self.kind, class_count = judge_values(name, values, class_count)
        self.shape = (*image.shape[:2], class_count)

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        if self._stored == self.shape[:2]:
            return self._probabilities(self._scores(self._planes(window)))
        covering, rows, columns = self._locate(
            np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        )
        scores = self._scores(self._planes(covering))
        scores = _blend(lambda at: scores.take(at, axis=2), columns)
        return self._probabilities(_blend(lambda at: scores.take(at, axis=1), rows, np.s_[:, None]))

    def _locate(self, rows: np.ndarray, columns: np.ndarray) -> tuple[Window, np.ndarray, np.ndarray]:
        """The stored window around some of the image's pixels, and their fractional places in it."""
        y, x = (
            np.clip((pixels + 0.5) * stored / size - 0.5, 0, stored - 1)
            for pixels, stored, size in zip((rows, columns), self._stored, self.shape[:2], strict=True)
        )
        covering = Window(int(y.min()), int(x.min()), int(np.ceil(y.max())) + 1, int(np.ceil(x.max())) + 1)
        return covering, y - covering.top, x - covering.left

    def _silent(self, stored: np.ndarray) -> np.ndarray:
        return ((stored == self._silence) | np.isnan(stored)).any(axis=0)

    def _scores(self, stored: np.ndarray) -> np.ndarray:
        """Stored values as new float32 ones that can be interpolated, one plane to a class."""
        scores = np.array(stored, np.float32, order="C")
        silent = None if self._silence is None else self._silent(stored)
        if silent is not None:
            scores[:, silent] = 0.5 if self.kind == "probabilities" else 0
        refuse_nan(self.name, scores)
        count = self.shape[2]
        if self.kind in ("labels", "black and white"):
            labels = (scores[0] if self.kind == "labels" else scores[0] > 0).astype(np.int64)
            if silent is not None:
                labels[silent] = UNLABELLED
            refuse_other_labels(self.name, labels, count)
            return np.equal.outer(np.arange(count), labels) * np.float32(_LABEL_TRUST) + np.float32(
                (1 - _LABEL_TRUST) / count
            )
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

    Scores are probabilities or logits, with channels first or last, at any resolution. One channel
    scores the second of two classes, unless it holds whole numbers: those are class indices.
    """
    if isinstance(scores, ScoreSource):
        return scores
    if not isinstance(scores, str | os.PathLike):
        silence = np.nan if np.ma.is_masked(scores) else None
        scores = scores.astype(np.float32).filled(silence) if silence else scores
        # NumPy can take neither a tensor's gradient nor its bfloat16.
        array = np.asarray(scores.detach().float() if hasattr(scores, "detach") else scores)
        return _open_array(
            f"the scores for {image.name}", partial(np.asarray, array), image, class_count, silence
        )
    path = Path(scores)
    with reading(path):
        if path.suffix.lower() == ".npy":
            return _open_array(str(path), map_npy(path), image, class_count)
    source = open_image(path, raw=True)
    (height, width, bands), planes = source.shape, partial(_bands_first, source)
    if bands == 3 and source.dtype == np.uint8:
        bands = channels_in_picture(str(path), _judged_values(planes, (bands, height, width)))
        planes = partial(_bands_first, source, count=bands)
    class_axis(str(path), {2: (bands, height, width)}, image, class_count)
    # A nodata value such as 0 is a score too.
    silence = None if source.nodata is None or 0 <= source.nodata <= UNLABELLED else source.nodata
    return ScoreSource(str(path), planes, (bands, height, width), image, class_count, silence)


class ScoreFolder:
    """A folder that holds a file of scores for each image, under the image's stem."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder}: no such folder of scores")
        # A .npy file prevails over a picture of the same stem, which is then most likely its preview.
        files = sorted(images_in(self.folder), key=lambda path: path.suffix.lower() == ".npy")
        self._files = {path.stem: path for path in files}

    def find(self, stem: str) -> Path:
        if stem not in self._files:
            raise InputError(f"{self.folder}: no scores for {stem} (expected {stem}.npy, .tif or .png)")
        return self._files[stem]


def _open_array(
    name: str,
    load: Callable[[], np.ndarray],
    image: ImageSource,
    class_count: int | None,
    silence: float | None = None,
) -> ScoreSource:
    array = load()
    shape = array.shape[1:] if array.ndim == 4 and len(array) == 1 else array.shape  # A batch of one.
    if len(shape) not in (2, 3) or array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: expected numbers as classes x height x width, got {array.dtype} {array.shape}"
        )
    shape = (1,) * (3 - len(shape)) + shape
    readings = {0: (shape[0], shape[1], shape[2])}
    if array.ndim > 2:
        readings[2] = (shape[2], shape[0], shape[1])
    axis = class_axis(name, readings, image, class_count)
    return ScoreSource(
        name, partial(_array_planes, load, shape, axis), readings[axis], image, class_count, silence
    )


def _array_planes(
    load: Callable[[], np.ndarray], shape: tuple[int, ...], axis: int, window: Window
) -> np.ndarray:
    return np.moveaxis(np.asarray(load()).reshape(shape), axis, 0)[:, *window.slices]


def _bands_first(source: ImageSource, window: Window, count: int | None = None) -> np.ndarray:
    return np.moveaxis(source.read(window), 2, 0)[:count]


def _judged_values(planes: Planes, shape: tuple[int, int, int]) -> np.ndarray:
    channels, height, width = shape
    if channels * height * width <= _JUDGED_VALUES:
        return planes(Window(0, 0, height, width))
    rows = np.linspace(0, height - 1, _JUDGED_ROWS, dtype=int).tolist()
    return np.concatenate([planes(Window(row, 0, row + 1, width)).copy() for row in rows], axis=1)


def _blend(take: Callable[[np.ndarray], np.ndarray], places: np.ndarray, along: Any = np.s_[:]) -> np.ndarray:
    """Interpolate between what `take` gives at the whole numbers on either side of `places`."""
    before = places.astype(np.intp)
    values, share = take(before), (places - before).astype(np.float32)
    if share.any():
        values += share[along] * (take(np.ceil(places).astype(np.intp)) - values)
    return values
