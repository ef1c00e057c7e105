"""What a few places of an image look like, by which its novelty is judged."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from labelfield.features.filters import FilterMaps, filter_bank
from labelfield.features.projection import Projection
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.regions.pooling import sample

_SUPERPIXELS = 256
_SQUARES, _SIDE = 128, 12
"""A square of this side holds nearly all that the finest filters see from its middle."""
_FLAT = 0.1
"""A field is empty if its blurred brightness deviates by less than this share of the training images'."""


class Appearance(NamedTuple):
    """The deepest tokens and the finest filters. Shallower tokens vary as much within an image as between."""

    places: np.ndarray
    """(n, 2): down and across, as fractions of the sides. They are drawn from the measured pixels."""
    rows: np.ndarray
    """(n, D)."""
    token_width: int = 0
    """How many of the first columns are tokens."""
    is_empty: bool = False

    @classmethod
    def of_graph(cls, graph: SuperpixelGraph, missing: np.ndarray | None) -> Self:
        numbers = graph.superpixels.numbers
        nodes = numbers[_some_pixels(numbers.shape, missing, _SUPERPIXELS)]
        places = graph.superpixels.centres[nodes]
        if graph.maps is None:
            return cls(places, graph.descriptors[nodes])
        return cls._of_maps(graph.maps.tokens, places, graph.maps.filters, places)

    @classmethod
    def of_pixels(
        cls, pixels: np.ndarray, colours: Projection, tokens: Sequence[np.ndarray], missing: np.ndarray | None
    ) -> Self:
        """Only small squares of the scaled `pixels` are filtered, as one tall image."""
        shape, steps = pixels.shape[:2], np.arange(_SIDE) - _SIDE // 2
        rows, columns = _some_pixels(shape, missing, _SQUARES)
        if not len(rows):
            return cls(np.empty((0, 2)), np.empty((0, 0)))
        down, across = (
            (rows[:, None] + steps).clip(0, shape[0] - 1),
            (columns[:, None] + steps).clip(0, shape[1] - 1),
        )
        squares = pixels[down[:, :, None], across[:, None]].reshape(-1, _SIDE, pixels.shape[2])
        middles = np.column_stack([(np.arange(len(rows)) + 0.5) / len(rows), np.full(len(rows), 0.5)])
        places = np.column_stack([rows, columns]) / shape
        return cls._of_maps(
            tokens, places.astype(np.float32), filter_bank(colours(squares), 2), middles.astype(np.float32)
        )

    @classmethod
    def _of_maps(
        cls, tokens: Sequence[np.ndarray], places: np.ndarray, filters: FilterMaps, in_filters: np.ndarray
    ) -> Self:
        deepest = sample(list(tokens[-1:]), places)
        rows = np.hstack([deepest, sample([filters.colours[1], filters.textures[0]], in_filters)])
        return cls(places, rows, deepest.shape[1], bool(filters.colours[2][..., 0].std() < _FLAT))


def _some_pixels(shape: tuple[int, ...], missing: np.ndarray | None, count: int) -> tuple[np.ndarray, ...]:
    """The rows and the columns of this many measured pixels, or of none if there are none."""
    rng = np.random.default_rng(0)
    if missing is None:
        return np.unravel_index(rng.integers(shape[0] * shape[1], size=count), shape)
    measured = np.flatnonzero(~missing)
    return np.unravel_index(rng.choice(measured, count * bool(len(measured))), shape)
