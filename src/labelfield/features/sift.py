"""SIFT-like descriptors (Lowe, 2004) on uniform grids at five scales."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.runtime.compiled import kernel
from labelfield.runtime.records import stored_as

_ORIENTATIONS = 8
_CELL = 4
"""A cell's side, in pixels of its scale."""
_CELLS = 4
"""A patch's side, in cells."""


@stored_as("sift")
@dataclass(frozen=True)
class SiftSettings:
    scales: int = 5
    scale_step: float = 2**0.5
    stride: int = 2
    """The step between patches, in cells."""
    clip: float = 0.2
    flat: float = 0.05
    """Below about this gradient energy a patch is noise, and normalising must not amplify it."""


USUAL_SIFT = SiftSettings()


class Patches(NamedTuple):
    descriptors: np.ndarray
    """(P, 128) float32."""
    rectangles: np.ndarray
    """(P, 4) x0, y0, x1, y1 in the image's pixels."""


def dense_sift(grey: np.ndarray, settings: SiftSettings = USUAL_SIFT) -> Patches:
    """Describe a float32 image of about 0..1. Patches are 16 to 64 pixels wide and overlap by half."""
    height, width = grey.shape
    descriptors, rectangles = [], []
    for scale in range(settings.scales):
        rows, columns = (
            max(round(side / settings.scale_step**scale / _CELL), _CELLS) for side in (height, width)
        )
        grey = cv2.resize(grey, (columns * _CELL, rows * _CELL), interpolation=cv2.INTER_AREA)
        gradients = cv2.Sobel(grey, -1, 1, 0, scale=1 / 8), cv2.Sobel(grey, -1, 0, 1, scale=1 / 8)
        cells = _cell_histograms(*cv2.cartToPolar(*gradients))[1:-1, 1:-1]
        windows = np.lib.stride_tricks.sliding_window_view(cells, (_CELLS, _CELLS, _ORIENTATIONS))
        windows = windows[:: settings.stride, :: settings.stride]
        descriptors.append(windows.reshape(-1, _CELLS**2 * _ORIENTATIONS))
        top, left = np.indices(windows.shape[:2]).reshape(2, -1) * settings.stride
        corners = np.stack([left, top, left + _CELLS, top + _CELLS], axis=1)
        rectangles.append(corners * np.tile([width / columns, height / rows], 2))
    return Patches(_normalised(np.concatenate(descriptors), settings), np.concatenate(rectangles))


def _normalised(descriptors: np.ndarray, settings: SiftSettings) -> np.ndarray:
    """Unit length, with no entry so large that one strong edge is all that counts."""
    lengths = np.sqrt(np.vecdot(descriptors, descriptors))[:, None]
    np.minimum(descriptors, settings.clip * lengths, out=descriptors)
    descriptors /= np.sqrt(np.vecdot(descriptors, descriptors) + settings.flat**2)[:, None]
    return descriptors


@kernel
def _cell_histograms(magnitude: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Share each gradient between the nearest two orientations and four cells; a rim of cells is added."""
    height, width = magnitude.shape
    cells = np.zeros((height // _CELL + 2, width // _CELL + 2, _ORIENTATIONS), np.float32)
    line = np.empty(cells.shape[1:], np.float32)
    for y in range(height):
        line[:] = 0
        for x in range(width):
            column, right = (x + _CELL // 2) // _CELL, ((x + _CELL // 2) % _CELL + 0.5) / _CELL
            turn = angle[y, x] * (_ORIENTATIONS / (2 * np.pi))
            first, second = int(turn) % _ORIENTATIONS, (int(turn) + 1) % _ORIENTATIONS
            to_second = magnitude[y, x] * (turn - int(turn))
            to_first = magnitude[y, x] - to_second
            line[column, first] += (1 - right) * to_first
            line[column, second] += (1 - right) * to_second
            line[column + 1, first] += right * to_first
            line[column + 1, second] += right * to_second
        row, below = (y + _CELL // 2) // _CELL, np.float32(((y + _CELL // 2) % _CELL + 0.5) / _CELL)
        for column in range(line.shape[0]):
            for k in range(_ORIENTATIONS):
                cells[row, column, k] += (np.float32(1) - below) * line[column, k]
                cells[row + 1, column, k] += below * line[column, k]
    return cells
