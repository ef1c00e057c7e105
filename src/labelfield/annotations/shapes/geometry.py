"""Areas of an image, and the pixels of any window that they cover.

Pixel (row, column) spans x from column to column + 1. It is covered if its centre is.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from labelfield.images.tiles import Window

Extent = tuple[float, float, float, float]
"""Left, top, right and bottom."""

_MAX_COORDINATE = 1e12
_ELLIPSE_CORNERS, _DOT_RADIUS = 96, 5
# A long slanting line is cut up, or its extent would take in many tiles that it never enters.
_PIECE_LENGTH, _MAX_PIECES = 256, 1024


class Polygon:
    """Closed rings of (x, y) corners. A ring inside another is a hole."""

    def __init__(self, *rings: np.ndarray) -> None:
        self._corners = corners = np.concatenate(rings)
        self._next_corners = np.concatenate([part for ring in rings for part in (ring[1:], ring[:1])])
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        self.extent: Extent = (left, top, right, bottom)

    def covers(self, window: Window) -> np.ndarray:
        """Mark where each edge crosses each row's centre line; inside is past an odd number of marks."""
        (x0, y0), (x1, y1) = self._corners.T, self._next_corners.T
        first, last = np.sort(_first_pixel(np.array([y0, y1]), window.top, window.bottom), axis=0)
        edge = np.repeat(np.arange(len(first)), last - first)
        row = np.arange(len(edge)) + (last - np.cumsum(last - first))[edge]
        x = x0[edge] + (row + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        height, width = window.shape
        marks = np.zeros((height, width + 1), bool)
        column = _first_pixel(x, window.left, window.right)
        np.logical_xor.at(marks, (row - window.top, column - window.left), True)
        return np.logical_xor.accumulate(marks, axis=1)[:, :width]


class Runs:
    """A bitmap in `frame`, as the lengths of runs that are off and on in turn, along rows or down columns."""

    def __init__(self, lengths: ArrayLike, frame: Window, *, by_columns: bool = False) -> None:
        runs, (height, width) = np.asarray(lengths, np.int64), frame.shape
        if runs.ndim != 1 or (runs < 0).any() or runs.sum() != height * width:
            raise ValueError(f"a run-length mask does not add up to its {width} x {height} pixels")
        self._ends, self._frame, self._by_columns = np.cumsum(np.r_[0, runs]), frame, by_columns
        self._line = height if by_columns else width
        self.extent = self._find_extent()

    @classmethod
    def from_bitmap(cls, bitmap: np.ndarray, top: int, left: int) -> Runs:
        changes = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False))
        frame = Window(top, left, top + bitmap.shape[0], left + bitmap.shape[1])
        return cls(np.diff(np.r_[0, changes, bitmap.size]), frame)

    def covers(self, window: Window) -> np.ndarray:
        """The window must lie within the extent."""
        rows, columns = window.within(self._frame).slices
        lines, along = (columns, rows) if self._by_columns else (rows, columns)
        lengths = np.diff(self._ends.clip(lines.start * self._line, lines.stop * self._line))
        bitmap = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, self._line)[:, along]
        return bitmap.T if self._by_columns else bitmap

    def _find_extent(self) -> Extent:
        starts, stops = self._ends[1:-1:2], self._ends[2::2]
        lines, along = np.divmod([starts[stops > starts], stops[stops > starts] - 1], self._line)
        if lines.size == 0:
            return 0, 0, 0, 0
        wraps = (lines[0] != lines[1]).any()
        spans = [(lines.min(), lines.max() + 1), (0, self._line) if wraps else (along.min(), along.max() + 1)]
        (top, bottom), (left, right) = spans[::-1] if self._by_columns else spans
        x, y = self._frame.left, self._frame.top
        return float(x + left), float(y + top), float(x + right), float(y + bottom)


Area = Polygon | Runs


def enclosed_area(corners: np.ndarray) -> float:
    """By the shoelace formula."""
    x, y = corners.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2


def pixel_bounds(extent: Extent) -> Window:
    """The pixels whose centres are within an extent."""
    left, top, right, bottom = (math.ceil(side - 0.5) for side in extent)
    return Window(top, left, bottom, right)


def joint_extent(areas: Iterable[Area]) -> Extent:
    lefts, tops, rights, bottoms = zip(*(area.extent for area in areas), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def points(coordinates: Any) -> np.ndarray:
    """(N, 2) from a list of pairs, or from x and y in turn."""
    try:
        array = np.asarray(coordinates, float)
    except (TypeError, ValueError) as error:
        raise ValueError("coordinates should be pairs of numbers") from error
    if array.size % 2 or array.shape[1:] not in ((), (2,)) or not (np.abs(array) < _MAX_COORDINATE).all():
        raise ValueError("coordinates should be pairs of finite numbers")
    return array.reshape(-1, 2)


def polygon(corners: np.ndarray) -> list[Area]:
    """Nothing if there are too few corners to enclose anything."""
    return [Polygon(corners)] if len(corners) >= 3 else []


def rectangle(corner: Any, opposite: Any, degrees: float = 0, pivot: Any = None) -> list[Area]:
    """Between two (x, y) corners, turned about `pivot` or else about its centre."""
    (x0, y0), (x1, y1) = corner, opposite
    corners = points([x0, y0, x1, y0, x1, y1, x0, y1])
    return [Polygon(_rotated(corners, degrees, pivot))]


def ellipse(centre: np.ndarray, radii: Any, degrees: float = 0) -> list[Area]:
    """`radii` is one for a circle, or those along x and y before it is turned."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    corners = points(centre + np.c_[np.cos(angles), np.sin(angles)] * radii)
    return [Polygon(_rotated(corners, degrees, centre))]


def dots(centres: np.ndarray, radius: float = _DOT_RADIUS) -> list[Area]:
    """Points, by default as LabelMe draws them when it makes masks."""
    return [area for centre in centres for area in ellipse(centre, radius)]


def stroke(path: np.ndarray, width: float) -> list[Area]:
    """A line with square ends and round bends."""
    areas = dots(path[1:-1], width / 2)
    for start, end in pairwise(path):
        if length := math.dist(start, end):
            aside = (end - start)[::-1] * (1, -1) * width / (2 * length)
            stops = np.linspace(start, end, min(math.ceil(length / _PIECE_LENGTH), _MAX_PIECES) + 1)
            for a, b in pairwise(stops):
                areas += polygon(np.array([a + aside, b + aside, b - aside, a - aside]))
    return areas


def _rotated(corners: np.ndarray, degrees: float, pivot: Any) -> np.ndarray:
    """Turn clockwise, as seen with y pointing down."""
    if not degrees:
        return corners
    pivot = corners.mean(axis=0) if pivot is None else pivot
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points(pivot + (corners - pivot) @ np.array([[cos, sin], [-sin, cos]]))


def _first_pixel(position: np.ndarray, low: int, high: int) -> np.ndarray:
    """The first pixel whose centre is at or past each position."""
    return np.ceil(position - 0.5).clip(low, high).astype(np.int64)
