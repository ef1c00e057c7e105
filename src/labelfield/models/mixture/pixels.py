"""From the marginals of superpixels to the labels of pixels, with boundaries that follow the image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.learning.mlp import Mlp
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.detail import Detail, PixelCues, blend
from labelfield.regions.pooling import sample
from labelfield.runtime.compiled import kernel
from labelfield.runtime.records import stored_as

_CHUNK = 8192
_FLOOR = np.float32(1e-3)


@stored_as("pixel_stage")
@dataclass(frozen=True)
class PixelStage:
    """Where the superpixels around a pixel disagree, it blends them by likeness and an MLP corrects that."""

    correction: Mlp | None = None

    def scores(self, marginals: np.ndarray, cues: PixelCues, outside: Sequence[np.ndarray]) -> np.ndarray:
        """Log scores (n, L) of some pixels. `outside` holds outside models' probabilities there."""
        base, inputs = pixel_inputs(marginals, cues, outside)
        return base if self.correction is None else base + self.correction.logits(inputs)

    def label(
        self, marginals: np.ndarray, detail: Detail, outside: Sequence[np.ndarray], probabilities: bool
    ) -> Labelling:
        """Label every pixel. `outside` holds outside models' probabilities, (H, W, L) each."""
        by_cell = marginals.reshape(*detail.grid, -1)
        cell_rows, cell_columns = detail.cells()
        labels = by_cell.argmax(axis=2).astype(np.uint8)[:, cell_columns][cell_rows]
        shares = _interpolate(by_cell, labels.shape) if probabilities else None
        all_rows, all_columns = np.nonzero(contested(by_cell)[:, cell_columns][cell_rows])
        for start in range(0, len(all_rows), _CHUNK):
            at = all_rows[start : start + _CHUNK], all_columns[start : start + _CHUNK]
            scores = self.scores(marginals, detail.at(*at), [source[at] for source in outside])
            labels[at] = scores.argmax(axis=1)
            if shares is not None:
                shares[at] = softmax(scores)
        labels = np.ascontiguousarray(labels)
        specks, neighbours = map(tuple, _specks(labels, all_rows, all_columns))
        labels[specks] = labels[neighbours]
        if shares is not None:
            shares[specks] = shares[neighbours]
        return Labelling(labels, shares)


def pixel_inputs(
    marginals: np.ndarray, cues: PixelCues, outside: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The log scores that the correction adds to, and its inputs."""
    guided, smooth = blend(marginals, cues.nodes, cues.guided), blend(marginals, cues.nodes, cues.smooth)
    base = np.log(guided + _FLOOR)
    return base, np.hstack(
        [guided, guided - smooth, cues.appearance, *(np.log(shares + _FLOOR) for shares in outside)]
    )


def contested(by_cell: np.ndarray) -> np.ndarray:
    """Which cells of a grid of marginals (rows, columns, L) have a neighbour with another label."""
    labels = by_cell.argmax(axis=2).astype(np.uint8)
    return cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0


@kernel
def _specks(labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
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
