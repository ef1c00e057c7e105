"""A decoder whose boundaries follow the image: each pixel blends the superpixels around it."""

from dataclasses import dataclass

import cv2
import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.learning.mlp import Mlp
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.decoder.base import DecoderInput
from labelfield.models.mixture.decoder.guide import blend, guide_pixels
from labelfield.regions.pooling import sample
from labelfield.runtime.compiled import kernel
from labelfield.runtime.records import stored_as

_CHUNK = 8192


@stored_as("blend_decoder")
@dataclass(frozen=True)
class BlendDecoder:
    """Where the superpixels around a pixel disagree, it blends them by likeness and an MLP corrects that."""

    correction: Mlp | None = None
    place_decay: float = 0.5
    colour_decay: float = 2
    floor: float = 1e-3
    """Added to probabilities before their log is taken."""
    speck_classes: tuple[int, ...] = ()
    """The classes that the labels show as lone pixels. A lone pixel of another class joins a neighbour."""

    reads_tokens = False

    def apply(self, given: DecoderInput, probabilities: bool) -> Labelling:
        by_cell, shape = _by_cell(given), given.superpixels.numbers.shape
        labels = _to_pixels(by_cell.argmax(axis=2).astype(np.uint8), shape)
        soft = _interpolate(by_cell, shape) if probabilities else None
        rows, columns = np.nonzero(contested(given))
        for start in range(0, len(rows), _CHUNK):
            at = rows[start : start + _CHUNK], columns[start : start + _CHUNK]
            scores, inputs = self.blended(given, *at)
            if self.correction is not None:
                scores += self.correction.logits(inputs)
            labels[at] = scores.argmax(axis=1)
            if soft is not None:
                soft[at] = softmax(scores)
        mergeable = ~np.isin(labels[rows, columns], self.speck_classes)
        specks, neighbours = map(tuple, lone_pixels(labels, rows[mergeable], columns[mergeable]))
        labels[specks] = labels[neighbours]
        if soft is not None:
            soft[specks] = soft[neighbours]
        return Labelling(labels, soft)

    def blended(
        self, given: DecoderInput, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log scores (n, L) of some pixels before the correction, and the correction's inputs."""
        guide = guide_pixels(given, rows, columns, self.place_decay, self.colour_decay)
        guided, smooth = (
            blend(given.marginals, guide.nodes, weights) for weights in (guide.guided, guide.smooth)
        )
        floor = np.float32(self.floor)
        log_external = (np.log(scores[rows, columns] + floor) for scores in given.external_scores)
        return np.log(guided + floor), np.hstack([guided, guided - smooth, guide.appearance, *log_external])


def contested(given: DecoderInput) -> np.ndarray:
    """(H, W): which pixels lie in a grid cell that has a neighbour with another label."""
    labels = _by_cell(given).argmax(axis=2).astype(np.uint8)
    cells = cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    return _to_pixels(cells, given.superpixels.numbers.shape)


def _by_cell(given: DecoderInput) -> np.ndarray:
    assert given.superpixels.grid is not None
    return given.marginals.reshape(*given.superpixels.grid, -1)


def _to_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The value of the grid cell that each pixel lies in."""
    rows, columns = (
        ((np.arange(side) + 0.5) * (count / side)).astype(np.intp)
        for side, count in zip(shape, cells.shape, strict=True)
    )
    return cells.take(columns, axis=1).take(rows, axis=0)


@kernel
def lone_pixels(labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(2, 2, n): the rows and columns of the lone pixels among these, then of a neighbour for each to copy.

    Each would count as an object. A pixel that touches its class at two corners is a thin line, and stays.
    """
    found, count = np.empty((2, 2, len(rows)), np.intp), 0
    for n in range(len(rows)):
        y, x = rows[n], columns[n]
        if not (0 < y < labels.shape[0] - 1 and 0 < x < labels.shape[1] - 1):
            continue
        own, above, below, left, right = (
            labels[y, x],
            labels[y - 1, x],
            labels[y + 1, x],
            labels[y, x - 1],
            labels[y, x + 1],
        )
        if own in (above, below, left, right):
            continue
        if np.sum(labels[y - 1 : y + 2, x - 1 : x + 2] == own) <= 2:
            from_above = int(above in (below, left, right))
            found[0, 0, count], found[0, 1, count] = y, x
            found[1, 0, count], found[1, 1, count] = y - from_above, x - 1 + from_above
            count += 1
    return found[:, :, :count]


def _interpolate(by_cell: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    places = np.empty((*shape, 2), np.float32)
    places[..., 0], places[..., 1] = np.meshgrid(
        *((np.arange(side) + 0.5) / side for side in shape), indexing="ij", sparse=True
    )
    return sample([by_cell], places.reshape(-1, 2)).reshape(*shape, -1)
