"""Edges between the superpixels of a grid, near and far, and how unlike their ends are."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.runtime.compiled import kernel
from labelfield.runtime.simd import LANES, squared_distance

Offsets = tuple[tuple[int, int], ...]

NEIGHBOURS: Offsets = ((0, 1), (1, 0), (1, 1), (1, -1))
RINGS: Offsets = (
    *((3, 0), (1, 2), (1, -2)),
    *((0, 5), (4, 3), (4, -3)),
    *((10, 0), (5, 9), (5, -9)),
    *((0, 19), (17, 10), (17, -10)),
)
"""Steps down and across to half of six superpixels on each of four rings; the other half link back."""


class Edges(NamedTuple):
    pairs: np.ndarray
    """(E, 2) int32: each edge once."""
    cues: np.ndarray
    """(F, E) float32: what the edge's Potts weight is computed from."""


def link(grid: tuple[int, int], offsets: Offsets, embeddings: Sequence[np.ndarray]) -> Edges:
    """Join each node of a grid to those at `offsets`.

    The cues are the log of an edge's length, its steepness, and the distance between its ends in each
    of the `embeddings`: (N, D) float32 arrays, padded to whole lanes.
    """
    rows, columns = grid
    counts = [max(rows - down, 0) * max(columns - abs(across), 0) for down, across in offsets]
    pairs = _pairs(rows, columns, np.array(offsets), sum(counts))
    cues = np.empty((2 + len(embeddings), len(pairs)), np.float32)
    cues[0] = np.repeat([math.log(math.hypot(*offset)) for offset in offsets], counts)
    cues[1] = np.repeat([(offset[0] / math.hypot(*offset)) ** 2 for offset in offsets], counts)
    for embedding, distances in zip(embeddings, cues[2:], strict=True):
        _distances(pairs, embedding, distances)
    return Edges(pairs, cues)


@kernel
def _pairs(rows: int, columns: int, offsets: np.ndarray, count: int) -> np.ndarray:
    pairs, edge = np.empty((count, 2), np.int32), 0
    for offset in range(len(offsets)):
        down, across = offsets[offset, 0], offsets[offset, 1]
        for row in range(rows - down):
            for node in range(row * columns + max(-across, 0), (row + 1) * columns - max(across, 0)):
                pairs[edge, 0], pairs[edge, 1] = node, node + down * columns + across
                edge += 1
    return pairs


@kernel
def _distances(pairs: np.ndarray, embedding: np.ndarray, out: np.ndarray) -> None:
    width = embedding.shape[1]
    for edge in range(len(pairs)):
        total = np.float32(0)
        for lane in range(0, width, LANES):
            total += squared_distance(embedding, pairs[edge, 0] * width + lane, pairs[edge, 1] * width + lane)
        out[edge] = np.sqrt(total)
