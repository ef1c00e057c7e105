"""An external model's pixel scores as two first-order classifiers: a region's mean, and its peak."""

import numpy as np

from labelfield.features.overview import overview
from labelfield.images.source import ImageSource
from labelfield.regions.quadtree import Quadtree

POOLINGS = ("mean", "peak")
LEAST_SIDE = 64
"""Scores are first averaged to about this many cells a side, so that one stray pixel makes no peak."""


def pool_external_scores(scores: ImageSource, tree: Quadtree, least_side: int = LEAST_SIDE) -> np.ndarray:
    """(N, 2, C) from probabilities whose bands are the background, then the classes."""
    side = int(tree.sides[-1] * -(-least_side // tree.sides[-1]))
    cells = overview(scores, (side, side), lambda probabilities: probabilities[..., 1:])
    levels = []
    for count in tree.sides:
        regions = cells.reshape(count, side // count, count, side // count, -1)
        pooled = np.stack([regions.mean(axis=(1, 3)), regions.max(axis=(1, 3))], axis=2)
        levels.append(pooled.reshape(count * count, len(POOLINGS), -1))
    return np.concatenate(levels).clip(0, 1)
