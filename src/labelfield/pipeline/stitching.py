"""Join the objects that a model numbered separately in each tile, or in each slice.

Two objects become one if each overlaps the other more than it overlaps any third, and by more than half of
the smaller. So a few pixels on which two tiles disagree merge nothing.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from labelfield.images.source import ImageSource
from labelfield.images.tiles import Tile, Window
from labelfield.outputs.runs import Runs


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of numbers that two arrays have at some pixel, and at how many pixels."""
    base = int(second.max(initial=0)) + 1
    pairs, counts = np.unique(first.astype(np.int64) * base + second, return_counts=True)
    return pairs // base, pairs % base, counts


class Stitcher:
    """Takes tiles in reading order, and keeps what lies around a cut until its other side comes.

    `margins` are those of the tiles, for each axis of the `grid`.
    """

    def __init__(self, grid: Sequence[int], margins: Sequence[int]) -> None:
        self._grid, self._margins, self._count = grid, margins, 0
        self._links = [np.empty((2, 0), np.int64)]
        self._waiting: dict[Window, Runs] = {}

    def add(self, tile: Tile, objects: np.ndarray) -> np.ndarray:
        """Take the objects in a tile's window, and return them with numbers that no other tile has."""
        numbers = np.where(objects > 0, objects.astype(np.int64) + self._count, 0)
        self._count += int(objects.max())
        for axis in np.flatnonzero(self._margins).tolist():
            if (cut := tile.core.start[axis]) > 0:
                cut_face, runs = self._around(tile, numbers, axis, cut)
                self._links.append(_matched_pieces(self._waiting.pop(cut_face), runs))
            if (cut := tile.core.stop[axis]) < self._grid[axis]:
                cut_face, self._waiting[cut_face] = self._around(tile, numbers, axis, cut)
        return numbers

    def joined(self) -> np.ndarray:
        """For each number that `add` gave, the number of its whole object. 0 stays 0."""
        return _components(np.hstack(self._links), self._count)

    def state(self) -> tuple[Any, ...]:
        return self._count, np.hstack(self._links), [*self._waiting.items()]

    def restore(self, count: int, links: np.ndarray, waiting: Sequence[Any]) -> None:
        self._count, self._links = count, [links]
        self._waiting = {Window(*face): Runs(*runs) for face, runs in waiting}

    def _around(self, tile: Tile, numbers: np.ndarray, axis: int, cut: int) -> tuple[Window, Runs]:
        """One face of a tile's core, and the numbers in the margins on both sides of it."""
        edges, margins = list(tile.core), [0] * numbers.ndim
        edges[axis] = edges[axis + numbers.ndim] = cut
        margins[axis] = self._margins[axis]
        shared = numbers[Window(*edges).grown(margins).overlap(tile.window).within(tile.window).slices]
        return Window(*edges), Runs.of(shared.shape, lambda window: shared[window.slices])


def joined_through_slices(volume: ImageSource) -> np.ndarray:
    """For each number, which belongs to one slice, the number of its object in the volume."""
    links, count = [np.empty((2, 0), np.int64)], 0
    for before, after in pairwise(volume.plane(z).read() for z in range(volume.grid[0])):
        links.append(_matched(before, after))
        count = max(count, int(before.max()), int(after.max()))
    return _components(np.hstack(links), count)


def _matched_pieces(first: Runs, second: Runs) -> np.ndarray:
    """Pieces are matched one by one, since a tile may see two arms of an object and not that they meet."""
    (first, first_numbers), (second, second_numbers) = first.pieces(), second.pieces()
    firsts, seconds = _matched(
        first._replace(values=(first.values + 1) * (first_numbers[first.values] > 0)).read(),
        second._replace(values=(second.values + 1) * (second_numbers[second.values] > 0)).read(),
    )
    return np.stack([first_numbers[firsts - 1], second_numbers[seconds - 1]])


def _matched(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, n): the pairs of numbers that are one object."""
    either = (first > 0) | (second > 0)
    firsts, seconds, counts = overlaps(first[either], second[either])
    is_shared = (firsts > 0) & (seconds > 0)
    ranked = np.flatnonzero(is_shared)[np.argsort(-counts[is_shared], kind="stable")]
    bests, sizes = [], []
    for numbers in (firsts, seconds):
        bests.append(ranked[np.unique(numbers[ranked], return_index=True)[1]])
        owners = np.unique(numbers, return_inverse=True)[1]
        sizes.append(np.bincount(owners, counts)[owners])
    mutual = np.intersect1d(bests[0], bests[1])
    kept = mutual[2 * counts[mutual] > np.minimum(*sizes)[mutual]]
    return np.stack([firsts[kept], seconds[kept]])


def _components(links: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (count + 1, count + 1))
    return connected_components(graph, directed=False)[1]
