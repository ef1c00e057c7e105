"""A histogram of the sizes of the predicted objects, beside that of the true ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.outputs.measurements import spacing_of
from labelfield.pipeline.object_scores import Matching

_BINS_PER_DOUBLING, _MOST_BINS, _MOST_TICKS = (4, 2, 1, 0.5), 24, 14


class SizeHistogram(NamedTuple):
    quantity: str
    """Area or volume."""
    unit: str
    edges: np.ndarray
    """(bins + 1,), in equal ratios."""
    bins_per_tick: int
    counts: dict[str, np.ndarray]
    """(bins,): of the true objects and of the predicted ones."""
    medians: dict[str, float]


def size_histogram(samples: Sequence[Sample], matchings: Sequence[Matching | None]) -> SizeHistogram | None:
    """Sizes are physical if every image states its pixel size. None if there is no object."""
    scored = [(spacing_of(one.image), found) for one, found in zip(samples, matchings, strict=True) if found]
    if not any(found.scores.true or found.scores.predicted for _, found in scored):
        return None
    (sides, unit), _ = scored[0]
    if unit != "px" and all(spacing.converts_to(unit) for spacing, _ in scored):
        factors = [math.prod(spacing.to(unit).sizes) for spacing, _ in scored]
        unit += "²" if len(sides) == 2 else "³"
    else:
        factors, unit = [1.0] * len(scored), "pixels" if len(sides) == 2 else "voxels"
    pairs = [
        (factor * found.true_sizes, factor * found.predicted_sizes)
        for factor, (_, found) in zip(factors, scored, strict=True)
    ]
    sizes = dict(zip(("True", "Predicted"), map(np.concatenate, zip(*pairs, strict=True)), strict=True))

    doublings = np.log2(np.concatenate(list(sizes.values())))
    rate = next((rate for rate in _BINS_PER_DOUBLING if rate * np.ptp(doublings) < _MOST_BINS), 0.25)
    edges = np.arange(np.floor(doublings.min()), np.floor(doublings.max()) + 1 + 1 / rate, 1 / rate)
    return SizeHistogram(
        "area" if len(sides) == 2 else "volume",
        unit,
        2**edges,
        max(int(rate), 1 + len(edges) // _MOST_TICKS),
        {name: np.histogram(np.log2(values), edges)[0] for name, values in sizes.items()},
        {name: float(np.median(values)) for name, values in sizes.items() if len(values)},
    )
