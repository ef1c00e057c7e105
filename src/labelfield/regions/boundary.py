"""The probability of a boundary between superpixels, after Martin, Fowlkes and Malik (2004).

A disc on the border is halved along it. The χ² distances between the halves' histograms of brightness,
colour and textons, averaged along the border, are the cues of a logistic model.
"""

from functools import cache

import numpy as np

from labelfield.regions.graph import Adjacency
from labelfield.regions.pooling import centroids
from labelfield.runtime.compiled import kernel

RADII = (2, 5)
_ORIENTATIONS = 8


def half_disc_gradients(
    codes: np.ndarray, superpixels: np.ndarray, graph: Adjacency, radii: tuple[int, ...] = RADII
) -> np.ndarray:
    """(E, radii · D) float32 cues from 0 to 1, for uint8 `codes` (D, H, W) that name histogram bins."""
    height, width = superpixels.shape
    centres = centroids(superpixels, int(superpixels.max()) + 1)[0] * (height, width)
    # A border is taken to run square to the line between the two centres.
    down, across = (centres[graph.pairs[:, 1]] - centres[graph.pairs[:, 0]]).T
    directions = np.rint(np.arctan2(down, across) / np.pi * _ORIENTATIONS).astype(int) % _ORIENTATIONS

    margin = max(radii)
    padded = np.pad(codes, ((0, 0), (margin, margin), (margin, margin)), mode="symmetric")
    stride = padded.shape[2]
    pixels = (graph.contacts // width + margin) * stride + graph.contacts % width + margin
    planes, turns = padded.reshape(len(codes), -1), directions[graph.edge_of_contact]
    cues = [
        np.bincount(graph.edge_of_contact, distances, len(graph.pairs)) / graph.lengths
        for radius in radii
        for distances in _distances(
            planes, int(codes.max()) + 1, pixels, turns, _half_discs(radius) @ (stride, 1)
        )
    ]
    return np.stack(cues, axis=1, dtype=np.float32)


@cache
def _half_discs(radius: int) -> np.ndarray:
    """Offsets (orientations, 2, n, 2) from a pixel to the halves of a disc on its lower right corner."""
    offsets = np.indices((2 * radius, 2 * radius)).reshape(2, -1).T - (radius - 1)
    offsets = offsets[np.hypot(*(offsets - 0.5).T) <= radius]
    angles = np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS
    along = np.stack([np.sin(angles), np.cos(angles)], axis=1) @ (offsets - 0.5).T
    return offsets[np.argsort(along.round(6), axis=1, kind="stable")].reshape(_ORIENTATIONS, 2, -1, 2)


@kernel
def _distances(
    planes: np.ndarray, bins: int, pixels: np.ndarray, turns: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """χ² = ½ Σ (g − h)² / (g + h) between the normalised histograms g and h of the halves, at each pixel."""
    distances = np.empty((len(planes), len(pixels)), np.float32)
    g, h = np.empty(bins, np.int32), np.empty(bins, np.int32)
    size = halves.shape[2]
    for d, plane in enumerate(planes):
        for k, pixel in enumerate(pixels):
            g[:], h[:] = 0, 0
            for n in range(size):
                g[plane[np.uint64(pixel + halves[turns[k], 0, n])]] += 1
                h[plane[np.uint64(pixel + halves[turns[k], 1, n])]] += 1
            total = np.float32(0)
            for b in range(bins):
                total += np.float32(g[b] - h[b]) ** 2 / np.float32(max(g[b] + h[b], 1))
            distances[d, k] = total / (2 * size)
    return distances
