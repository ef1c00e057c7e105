"""The exact outlines of objects, along the edges of their pixels.

Run r of an object has two upright edges: 2r, its left, which is walked up, and 2r + 1, its right, which
is walked down. On the line between two rows, the ends of an object's edges pair off from left to right,
each pair being joined by a level stretch of the outline. Following the pairs gives closed rings.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import option
from labelfield.images.files import extra_module
from labelfield.images.source import ImageSource
from labelfield.outputs.objects import Objects, pieces_of
from labelfield.outputs.runs import Runs
from labelfield.runtime.compiled import kernel

_RUNS_AT_ONCE = 2**18
_FEW_RINGS = 100

Polygon = list[np.ndarray]
"""Rings of corners (n, 2) as x and y: the outside, clockwise on screen, and then the holes, anticlockwise."""


class Outline(NamedTuple):
    label: int
    number: int
    """The object's number, or 0 for a piece of the background or a speck."""
    pixels: int
    polygons: list[Polygon]


class Outlines(NamedTuple):
    """The outlines of an image's objects and, unless `objects_only`, of all that lies between them."""

    labels: ImageSource
    objects: Objects
    objects_only: bool = False
    tolerance: float = 0
    """How many pixels `simplified` may stray from an outline."""

    def pieces(self, join_holes: bool = False) -> Iterator[Outline]:
        """Yield an outline for each connected piece, a piece always coming before those in its holes.

        With `join_holes`, each hole is tied to the outside by a cut of no width, which leaves one ring.
        """
        runs, labels, numbers = pieces_of(self.labels, self.objects)
        sizes = np.bincount(runs.values, runs.lengths)
        order, firsts = runs.grouped()
        # A batch of runs ends only where a piece does.
        wanted = [*range(0, len(order), _RUNS_AT_ONCE), len(order)]
        breaks = np.unique(firsts[np.searchsorted(firsts, wanted)])
        for start, stop in pairwise(breaks):
            for piece, rings in _trace(runs, order[start:stop], join_holes).items():
                if numbers[piece] or not self.objects_only:
                    yield Outline(int(labels[piece]), int(numbers[piece]), int(sizes[piece]), [rings])

    def wholes(self, join_holes: bool = False) -> Iterator[Outline]:
        """Yield one outline for each object, however many pieces it has, and none for what is unlabelled."""
        begun: dict[int, Outline] = {}
        for outline in self.pieces(join_holes):
            if (earlier := begun.pop(outline.number, None)) is not None:
                outline = earlier._replace(
                    pixels=earlier.pixels + outline.pixels, polygons=earlier.polygons + outline.polygons
                )
            if outline.number and outline.pixels < self.objects.sizes[outline.number - 1]:
                begun[outline.number] = outline
            elif outline.label != UNLABELLED:
                yield outline

    def simplified(self, polygon: Polygon) -> Polygon:
        """The polygon with fewer corners, by Douglas and Peucker's method. No rings come to cross."""
        if not self.tolerance:
            return polygon
        shapely = extra_module("shapely", "geo", option("simplify"))
        rings = np.array([shapely.LinearRing(ring) for ring in polygon])
        # The time grows as the square of the number of rings, so those that cannot meet are taken apart.
        for group in _near_groups(shapely.STRtree(rings), 2 * self.tolerance):
            rings[group] = shapely.GeometryCollection([*rings[group]]).simplify(self.tolerance).geoms
        return [shapely.get_coordinates(ring)[:-1] for ring in rings]


def _near_groups(tree: Any, distance: float) -> list[np.ndarray]:
    """The indices of a tree's shapes, in groups that are more than `distance` from each other."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(tree) <= _FEW_RINGS:
        return [np.arange(len(tree))]
    pairs = tree.query(tree.geometries, "dwithin", distance)
    groups = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs))))[1]
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def _trace(runs: Runs, chosen: np.ndarray, join_holes: bool) -> dict[int, Polygon]:
    rows, lefts = np.divmod(runs.starts[chosen], runs.grid[1])
    rights = runs.starts[chosen + 1] - rows * runs.grid[1]
    owners, xs = np.repeat(runs.values[chosen], 2), np.column_stack([lefts, rights]).ravel()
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
    found: dict[int, Polygon] = {}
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
