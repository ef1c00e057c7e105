"""Superpixels by recursive normalised cuts (Shi and Malik, 2000) of a fine over-segmentation.

    Ncut(A, B) = cut(A, B) / volume(A) + cut(A, B) / volume(B)

A part is cut at the best threshold on the second eigenvector of (D − W) y = λ D y. Each round cuts all
the largest parts at once, as one block-diagonal banded system.
"""

from dataclasses import dataclass

import numpy as np

from labelfield.regions.banded import factorise, solve
from labelfield.regions.graph import adjacency, components
from labelfield.regions.pooling import centroids, pool
from labelfield.regions.segments import connected_segments
from labelfield.regions.slic import slic
from labelfield.runtime.records import stored_as

_INVERSE_ITERATIONS = 6


@stored_as("normalised_cuts")
@dataclass(frozen=True)
class CutSettings:
    atoms_per_superpixel: int = 6
    smallest: int = 6
    """Pixels (He et al. 2006, section 5.2)."""
    contrast: float = 0.03
    """The colour distance over which affinity falls by a factor of e."""
    least_affinity: float = 0.003


_USUAL = CutSettings()


def normalised_cuts(colours: np.ndarray, count: int, settings: CutSettings = _USUAL) -> np.ndarray:
    """About `count` connected superpixels, numbered from 0, for (H, W, 3) float32 `colours` of range 1."""
    atom_area = colours[..., 0].size / (count * settings.atoms_per_superpixel)
    atoms = connected_segments(slic(colours, max(atom_area**0.5, 1)))
    atoms = merge_small(atoms, colours, atom_area / 3)
    graph = adjacency(atoms)
    affinities = graph.lengths * (
        np.exp(-_contrasts(atoms, colours, graph.pairs) / settings.contrast) + settings.least_affinity
    )
    centres, areas = centroids(atoms, int(atoms.max()) + 1)
    parts = cut_graph(graph.pairs, affinities, areas, centres, count)
    return merge_small(parts[atoms], colours, settings.smallest)


def merge_small(segments: np.ndarray, colours: np.ndarray, least_area: float) -> np.ndarray:
    """Join each segment of fewer than `least_area` pixels to the neighbour that is nearest in colour."""
    while len(areas := np.bincount(segments.ravel())) > 1 and areas.min() < least_area:
        pairs = adjacency(segments).pairs
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
        pairs = pairs[areas[pairs[:, 0]] < least_area]
        pairs = pairs[np.lexsort((_contrasts(segments, colours, pairs), pairs[:, 0]))]
        segments = components(pairs[_run_starts(pairs[:, 0])], len(areas))[segments]
    return segments


def cut_graph(
    pairs: np.ndarray, affinities: np.ndarray, areas: np.ndarray, centres: np.ndarray, count: int
) -> np.ndarray:
    """Cut a graph into about `count` connected parts, largest first, and give each node's part.

    `centres` (N, 2) start the search for eigenvectors. It is quickest if neighbours have close numbers.
    """
    while True:
        parts = components(pairs, len(areas))
        sizes = np.bincount(parts, areas) * (np.bincount(parts) > 1)
        if len(sizes) >= count or not sizes.any():
            return parts
        largest = np.argsort(-sizes, kind="stable")[: count - len(sizes)]
        chosen = np.isin(parts, largest[sizes[largest] > sizes.max() / 2])

        nodes = np.flatnonzero(chosen)
        nodes = nodes[np.argsort(parts[nodes], kind="stable")]
        rank = np.empty(len(areas), int)
        rank[nodes] = np.arange(len(nodes))
        inside = chosen[pairs[:, 0]]
        blocks = np.unique_inverse(parts[nodes]).inverse_indices
        ends, weights = rank[pairs[inside].T], affinities[inside]
        degrees = np.bincount(ends.ravel(), np.tile(weights, 2))
        values = _second_eigenvectors(ends, weights, degrees, blocks, centres[nodes])
        sides = _best_thresholds(ends, weights, degrees, blocks, values)

        kept = ~inside
        kept[inside] = sides[ends[0]] == sides[ends[1]]
        pairs, affinities = pairs[kept], affinities[kept]


def _second_eigenvectors(
    ends: np.ndarray, weights: np.ndarray, degrees: np.ndarray, blocks: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Inverse iteration in every block, keeping clear of the first eigenvector, which is constant."""
    laplacian = factorise(degrees * (1 + 1e-7), ends, -weights)  # The shift makes it invertible.
    volumes = np.bincount(blocks, degrees)
    values = centres @ (0.6, 0.8)
    for _ in range(_INVERSE_ITERATIONS):
        values -= (np.bincount(blocks, degrees * values) / volumes)[blocks]
        values = solve(laplacian, degrees * values)
    return values


def _best_thresholds(
    ends: np.ndarray, weights: np.ndarray, degrees: np.ndarray, blocks: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Whether each node is above the threshold on `values` that gives its block the least Ncut."""
    order = np.lexsort((values, blocks))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    # An edge is cut from when the sweep passes its first end until it passes its second.
    first, second = np.sort(rank[ends], axis=0)
    cuts = np.cumsum(np.bincount(first, weights, len(rank)) - np.bincount(second, weights, len(rank)))
    volumes, starts = np.bincount(blocks, degrees), _run_starts(blocks)
    below = np.cumsum(degrees[order]) - (np.cumsum(volumes) - volumes)[blocks]
    costs = cuts / np.maximum(below * (volumes[blocks] - below), 1e-30)
    costs[starts - 1] = np.inf  # Past a block's last node, nothing is cut.
    return rank > np.lexsort((costs, blocks))[starts][blocks]


def _contrasts(segments: np.ndarray, colours: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    means = pool(colours, segments, int(segments.max()) + 1)
    return np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)


def _run_starts(ordered: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(ordered, prepend=-1))
