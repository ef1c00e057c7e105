"""Group pixels into objects by their flows, in an image or a volume.

1. Each pixel joins the neighbour that its flow points to. This gives basins, several to an object.
2. A basin joins a larger one unless the flows part along their border, until no more can join.
3. What is left is an object if its flows are long enough.

Nothing here depends on the size or the shape of an object, and the time is about linear in the pixels.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from labelfield.runtime.records import stored_as

_DIAGONAL = 1.2
"""Scales a flow before it is rounded to a step, so that the eight directions get about equal angles."""


@stored_as("grouping")
@dataclass(frozen=True)
class Grouping:
    least_divergence: float = 0.2
    """Two objects are told apart if the flows on the two sides of their border differ by this, on average."""
    least_flow: float = 0.5
    """The mean length of an object's flows. A network that is unsure of an outline gives short ones."""

    def __call__(self, flows: np.ndarray, foreground: np.ndarray, zoom: float = 1) -> np.ndarray:
        """int32 numbers from 1, given `flows` (*grid, axes) and a boolean `foreground` (*grid).

        Flows that were enlarged from `zoom` times this size change that much more slowly from pixel to pixel.
        """
        basins = _basins(flows, foreground)
        own = basins[foreground]
        sizes = np.bincount(own, minlength=1)
        owners = _merged(*_borders(basins, flows), sizes, self.least_divergence * min(zoom, 1))
        excess = np.linalg.norm(flows[foreground], axis=1) - self.least_flow
        is_object = np.bincount(owners[own], excess, len(owners)) > 0
        return (np.cumsum(is_object, dtype=np.int32) * is_object)[owners][basins]


def _basins(flows: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """Number, from 1, the sets of foreground pixels that flow into each other."""
    pixels = np.flatnonzero(foreground)
    own = flows.reshape(-1, foreground.ndim)[pixels].T.copy()
    steps = np.rint(_DIAGONAL * own / np.maximum(np.abs(own).max(axis=0), 1e-9)).astype(np.intp)
    places = np.unravel_index(pixels, foreground.shape) + steps
    basins, nodes = np.zeros(foreground.size, np.int32), np.arange(1, len(pixels) + 1)
    basins[pixels] = nodes
    targets = basins[np.ravel_multi_index(tuple(places), foreground.shape, mode="clip")]
    basins[pixels] = _components(nodes, np.where(targets, targets, nodes), len(nodes) + 1)[1:]
    return basins.reshape(foreground.shape)


def _borders(basins: np.ndarray, flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two neighbouring pixels of different basins: those (2, n), and how far the flows part."""
    pairs, divergences = [], []
    for axis in range(basins.ndim):
        numbers, along = basins.swapaxes(0, axis), flows[..., axis].swapaxes(0, axis)
        before, after = numbers[:-1], numbers[1:]
        at = np.nonzero((before != after) & (before > 0) & (after > 0))
        pairs.append([before[at], after[at]])
        divergences.append(along[1:][at] - along[:-1][at])
    return np.hstack(pairs), np.hstack(divergences)


def _merged(
    pairs: np.ndarray, divergences: np.ndarray, sizes: np.ndarray, least_divergence: float
) -> np.ndarray:
    """For each basin, the one that stands for its group.

    In each round a group joins at most one other, which is larger. So a sliver between two objects goes to
    one of them, and cannot bridge them.
    """
    count, owners = len(sizes), np.arange(len(sizes))
    while True:
        pairs = owners[pairs]
        pairs, divergences = (values[..., pairs[0] != pairs[1]] for values in (pairs, divergences))
        ranks = np.bincount(owners, sizes, count).astype(np.int64) * count + np.arange(count)
        smaller, larger = np.sort(ranks[pairs], axis=0) % count
        borders, at = np.unique(smaller * count + larger, return_inverse=True)
        means = np.bincount(at, divergences) / np.bincount(at)
        weak = np.argsort(means, kind="stable")[: np.count_nonzero(means < least_divergence)]
        if not len(weak):
            return owners
        joining, weakest = np.unique(borders[weak] // count, return_index=True)
        owners[joining] = borders[weak[weakest]] % count
        while not np.array_equal(owners, further := owners[owners]):
            owners = further


def _components(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    graph = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
