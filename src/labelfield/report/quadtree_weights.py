"""What a quadtree model learned: its weights (fig. 4 of McAuley et al.) and the bundle method's progress."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelfield.models.quadtree.field import QuadtreeField
from labelfield.models.quadtree.model import QuadtreeModel
from labelfield.report.page import write_page
from labelfield.report.region_scores import label_keys


class Chart(NamedTuple):
    """Lines against the iteration, with coordinates as shares of the plot from its top left."""

    lines: dict[str, np.ndarray]
    ticks: list[tuple[float, str]]
    iterations: int


def lines(model: QuadtreeModel) -> Iterator[str]:
    width = max(map(len, model.classifier_names))
    grids = [f"{side}x{side}" for side in model.field.tree.sides]
    for kind, weights in _comparable_weights(model.field).items():
        yield f"\n{kind} weights, averaged over the labels"
        yield " " * (2 + width) + "".join(f"{grid:>8}" for grid in grids[-len(weights) :])
        for name, means in zip(model.classifier_names, weights.mean(axis=2).T, strict=True):
            yield f"  {name:{width}}" + "".join(f"{mean:z8.2f}" for mean in means)


def write(path: Path, title: str, model: QuadtreeModel) -> None:
    upper, lower = model.training.upper_bounds, model.training.lower_bounds
    # The first lower bounds can be far below zero, and would flatten the rest.
    bounds = {"upper bound": upper, "lower bound": lower.clip(0)}
    decades = np.log10((upper - lower).clip(1e-9))
    write_page(
        path,
        "quadtree_weights.html",
        title=title,
        model=model,
        keys=label_keys(model),
        weights={
            kind: (found, np.abs(found).max()) for kind, found in _comparable_weights(model.field).items()
        },
        charts={
            "Objective": _chart(bounds, _round_ticks(max(lower.min(), 0), upper.max())),
            "Gap between the bounds": _chart(
                {"gap": decades},
                {
                    power: f"{10.0**power:g}"
                    for power in np.arange(decades.min() // 1, decades.max() // 1 + 2)
                },
            ),
        },
    )


def _comparable_weights(field: QuadtreeField) -> dict[str, np.ndarray]:
    """Weights (level, classifier, label) over a region's share of the loss, so that levels compare."""
    shares = field.tree.shares[field.tree.starts[:-1], None, None]
    found = {"Node": field.node_weights / shares, "Edge": field.edge_weights / shares[1:]}
    return {kind: weights for kind, weights in found.items() if len(weights)}


def _round_ticks(low: float, high: float) -> dict[float, str]:
    """A few round numbers that reach past both ends."""
    span = max(high - low, 1e-4)
    step = next(
        step for step in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(span / 5)) if 5 * step >= span
    )
    return {tick: f"{tick:g}" for tick in step * np.arange(low // step, (low + span) // step + 2)}


def _chart(lines: dict[str, np.ndarray], ticks: dict[float, str]) -> Chart:
    """A chart whose vertical axis spans its `ticks`."""
    low, high = min(ticks), max(ticks)
    points = {
        name: np.column_stack([np.linspace(0, 1, len(values)), (high - values) / (high - low)])
        for name, values in lines.items()
    }
    heights = [((high - tick) / (high - low), text) for tick, text in ticks.items()]
    return Chart(points, heights, max(map(len, lines.values())))
