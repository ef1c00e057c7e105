"""Bounded samples that keep what is rare."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def sample_by_importance(
    importance: np.ndarray, budget: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `budget` indices, drawn by `importance`, and how many items each one stands for."""
    chances = (importance > 0).astype(np.float64)
    if chances.sum() > budget:
        chances = np.minimum(importance * (budget / importance.sum(dtype=np.float64)), 1)
    chosen = np.flatnonzero(rng.random(len(chances)) < chances)
    return chosen, (1 / chances[chosen]).astype(np.float32)


def cover_classes(
    counts: np.ndarray, costs: np.ndarray, budget: float, rng: np.random.Generator, at_random: int = 0
) -> np.ndarray:
    """The indices, in order, of items whose `costs` come to about `budget`.

    The first `at_random` are any items. Each later one holds the class of which least has been taken.
    `counts` is (items, classes).
    """
    if costs.sum() <= budget:
        return np.arange(len(costs))
    order = rng.permutation(len(costs))
    holds, free = counts[order] > 0, np.arange(len(order)) >= at_random
    taken, left = holds[~free].sum(axis=0), holds[free].sum(axis=0)
    budget -= costs[order[~free]].sum()
    while (budget > 0 or not taken[left > 0].all()) and left.any():
        item = np.argmax(holds[:, np.where(left > 0, taken, np.inf).argmin()] & free)
        free[item], budget = False, budget - costs[order[item]]
        taken, left = taken + holds[item], left - holds[item]
    return np.sort(order[~free])


def concatenate[Table: tuple[Any, ...]](tables: Sequence[Table]) -> Table:
    """Join named tuples of arrays, field by field."""
    columns = (None if parts[0] is None else np.concatenate(parts) for parts in zip(*tables, strict=True))
    kind: Any = type(tables[0])
    return kind(*columns)


def take[Table: tuple[Any, ...]](table: Table, rows: np.ndarray) -> Table:
    """Some rows of a named tuple of arrays."""
    kind: Any = type(table)
    return kind(*(None if column is None else column[rows] for column in table))
