"""An image or a volume as runs of equal pixels, whose memory follows the boundaries and not the area."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from labelfield.images.tiles import Window, cut_tiles
from labelfield.runtime.compiled import kernel

_PIXELS_AT_ONCE = 2**22


def bands_of_rows(grid: tuple[int, ...]) -> list[Window]:
    """Windows of whole rows that cover a grid in reading order, each small enough to hold in memory."""
    sides = (*[1] * (len(grid) - 2), max(1, _PIXELS_AT_ONCE // grid[-1]), grid[-1])
    return [tile.core for tile in cut_tiles(grid, sides)]


class Runs(NamedTuple):
    """Runs cover the grid in reading order, and none goes past the end of its row."""

    grid: tuple[int, ...]
    starts: np.ndarray
    """(R + 1,) int64: the flat index of each run's first pixel, and then the number of pixels."""
    values: np.ndarray
    """(R,) integers."""

    @classmethod
    def of(cls, grid: tuple[int, ...], read: Callable[[Window], np.ndarray]) -> Self:
        """Encode the values that `read` gives, asking for a few rows at a time."""
        starts, values = [], []
        for window in bands_of_rows(grid):
            rows = read(window)
            begins = np.ones(rows.shape, bool)
            np.not_equal(rows[..., 1:], rows[..., :-1], out=begins[..., 1:])
            starts.append(np.flatnonzero(begins) + np.ravel_multi_index(window.start, grid))
            values.append(rows[begins])
        return cls(grid, np.concatenate([*starts, [math.prod(grid)]]), np.concatenate(values))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def read(self, window: Window | None = None) -> np.ndarray:
        """The values in a window (default: all), as uint32. They are 0 where it reaches past the grid."""
        window = window or Window.whole(self.grid)
        inside = window.overlap(Window.whole(self.grid))
        rows = np.ravel_multi_index(np.ogrid[(*inside.slices[:-1], slice(1))], self.grid).ravel()
        pixels = np.empty((len(rows), inside.shape[-1]), np.uint32)
        _decode(self.starts, self.values, rows + inside.left, pixels)
        if inside == window:
            return pixels.reshape(window.shape)
        padded = np.zeros(window.shape, np.uint32)
        padded[inside.within(window).slices] = pixels.reshape(inside.shape)
        return padded

    def with_values(self, values: np.ndarray) -> Runs:
        """The runs with other values (R,). Neighbours that have become equal are merged."""
        begins = self.starts % self.grid[-1] == 0
        begins[1:-1] |= values[1:] != values[:-1]
        return Runs(self.grid, self.starts[begins], values[begins[:-1]])

    def grouped(self) -> tuple[np.ndarray, np.ndarray]:
        """The runs in order of value and then of place, and where those of each value from 0 start."""
        firsts = np.concatenate([[0], np.bincount(self.values).cumsum()])
        return np.argsort(self.values, kind="stable"), firsts

    def pieces(self) -> tuple[Runs, np.ndarray]:
        """Number the pieces of one value that are joined by their sides, from 0 in reading order.

        Returns the runs with those numbers, and each piece's value.
        """
        parents = np.arange(len(self.values))
        for axis in range(len(self.grid) - 1):
            _join(self.starts, self.values, parents, math.prod(self.grid[axis + 1 :]), self.grid[axis])
        values = self.values[parents == np.arange(len(parents))]
        _number(parents)
        return self._replace(values=parents), values


@kernel
def _decode(starts: np.ndarray, values: np.ndarray, firsts: np.ndarray, pixels: np.ndarray) -> None:
    for row in range(len(firsts)):
        run, beyond = 0, len(values)
        while beyond - run > 1:
            middle = (run + beyond) // 2
            run, beyond = (middle, beyond) if starts[middle] <= firsts[row] else (run, middle)
        column = 0
        while column < pixels.shape[1]:
            stop = min(starts[run + 1] - firsts[row], pixels.shape[1])
            pixels[row, column:stop] = values[run]
            run, column = run + 1, stop


@kernel
def _join(starts: np.ndarray, values: np.ndarray, parents: np.ndarray, stride: int, length: int) -> None:
    """Union-find over the runs that touch along one axis. A run's parent is never after it."""
    before = 0
    for run in range(len(values)):
        if starts[run] // stride % length == 0:
            continue
        while starts[before + 1] + stride <= starts[run]:
            before += 1
        other = before
        while starts[other] + stride < starts[run + 1]:
            if values[other] == values[run]:
                first, second = _root(parents, other), _root(parents, run)
                parents[max(first, second)] = min(first, second)
            other += 1


@kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _number(parents: np.ndarray) -> None:
    """Turn each run's parent into the number of its piece."""
    count = 0
    for run in range(len(parents)):
        is_first = parents[run] == run
        parents[run] = count if is_first else parents[parents[run]]
        count += is_first
