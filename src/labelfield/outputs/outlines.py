"""The exact outlines of objects, along the edges of their pixels.

Run r of an object has two upright edges: 2r, its left, which is walked up, and 2r + 1, its right, which
is walked down. On the line between two rows, the ends of an object's edges pair off from left to right,
each pair being joined by a level stretch of the outline. Following the pairs gives closed rings.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labelfield.outputs.objects import Objects
from labelfield.runtime.compiled import kernel

_RUNS_AT_ONCE = 2**18


class Outline(NamedTuple):
    label: int
    area: int
    rings: list[np.ndarray]
    """Corners (n, 2) as x and y: the outside, clockwise on screen, and then the holes, anticlockwise."""


def trace_outlines(objects: Objects, join_holes: bool = False) -> Iterator[Outline]:
    """Yield each object's outline, an object always coming before those in its holes.

    With `join_holes`, each hole is tied to the outside by a cut of no width, which leaves one ring.
    """
    runs = np.argsort(objects.run_objects, kind="stable")
    firsts = np.concatenate([[0], np.bincount(objects.run_objects).cumsum()])
    breaks = np.unique([*firsts[np.searchsorted(firsts, range(0, len(runs), _RUNS_AT_ONCE))], len(runs)])
    for start, stop in pairwise(breaks):
        for number, rings in _trace(objects, runs[start:stop], join_holes).items():
            yield Outline(int(objects.labels[number]), int(objects.areas[number]), rings)


def _trace(objects: Objects, runs: np.ndarray, join_holes: bool) -> dict[int, list[np.ndarray]]:
    rows, lefts = np.divmod(objects.run_starts[runs], objects.width)
    rights = objects.run_starts[runs + 1] - rows * objects.width
    owners, xs = np.repeat(objects.run_objects[runs], 2), np.column_stack([lefts, rights]).ravel()
    is_right = np.arange(len(xs)) % 2
    from_ys, to_ys = np.repeat(rows, 2) + 1 - is_right, np.repeat(rows, 2) + is_right

    # Each pair is one end and one start, so the k-th end leads to the k-th start. Where the object meets
    # itself at a corner the left edge goes first, so that no ring touches itself.
    following = np.empty(len(xs), np.int64)
    following[np.lexsort((is_right, xs, to_ys, owners))] = np.lexsort((is_right, xs, from_ys, owners))
    walk, ring_starts = _cycles(following)
    if join_holes:
        _cut_to_holes(following, walk[ring_starts[:-1]])
        walk, ring_starts = _cycles(following)

    turns = xs[walk] != xs[following[walk]]
    edges = walk[turns]
    corners = np.column_stack([xs[edges], to_ys[edges], xs[following[edges]], to_ys[edges]]).reshape(-1, 2)
    bounds = 2 * np.concatenate([[0], turns.cumsum()])[ring_starts]
    found: dict[int, list[np.ndarray]] = {}
    for owner, (start, stop) in zip(owners[walk[ring_starts[:-1]]].tolist(), pairwise(bounds), strict=True):
        found.setdefault(owner, []).append(corners[start:stop])
    return found


def _cut_to_holes(following: np.ndarray, first_edges: np.ndarray) -> None:
    """A hole's first edge is the right of a run: a cut along that run's top merges the rings at its ends."""
    preceding = np.argsort(following)
    for right in first_edges[first_edges % 2 == 1]:
        before, after = preceding[right], following[right - 1]
        following[right - 1], preceding[right] = right, right - 1
        following[before], preceding[after] = after, before


@kernel
def _cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A permutation's cycles end to end, each from its least member, and where each starts."""
    walk, starts = np.empty_like(following), np.zeros(len(following) + 1, np.int64)
    seen = np.zeros(len(following), np.bool_)
    steps = cycles = 0
    for first in range(len(following)):
        edge = first
        while not seen[edge]:
            seen[edge], walk[steps] = True, edge
            edge, steps = following[edge], steps + 1
        if steps > starts[cycles]:
            cycles += 1
            starts[cycles] = steps
    return walk, starts[: cycles + 1]
