"""Read a bounded part of the training images: what is painted, and what is not."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.features.gaps import fill_gaps
from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import sample_by_importance
from labelfield.models.mixture.statistics import Patch
from labelfield.models.mixture.strokes.expert_fitting import Examples
from labelfield.models.mixture.strokes.places import (
    count_places,
    discount_thin,
    measure_widths,
    number_strokes,
)
from labelfield.models.mixture.strokes.views import Rows, StrokeExtractor, Views
from labelfield.regions.links import Edges
from labelfield.regions.pooling import count_labels
from labelfield.runtime.tasks import map_tasks

_MOST_PAINTED_ROWS, _ROWS_FROM_ANYWHERE = 16_000, 8000


class WholePatch(NamedTuple):
    """A patch that is kept whole, for the model to label by itself."""

    views: Views
    grid: tuple[int, int]
    edges: tuple[Edges, ...]
    counts: np.ndarray
    """(N, K): each superpixel's painted pixels."""
    areas: np.ndarray
    """(N,): its pixels that hold a measurement."""
    sampled: np.ndarray
    """The superpixels that are among the rows from anywhere."""

    @property
    def measured(self) -> np.ndarray:
        return self.areas > 0


class Reading(NamedTuple):
    painted: Examples
    strokes: np.ndarray
    """(n, 2): the patch of each painted row, and the number of its stroke there."""
    anywhere: Rows
    """Superpixels from all over the whole patches."""
    whole: list[WholePatch]
    classes: np.ndarray
    """(L,): which K classes are painted."""


class _Paint(NamedTuple):
    """A sample of one patch's painted superpixels."""

    rows: Rows
    places: np.ndarray
    widths: np.ndarray
    strokes: np.ndarray


def read_patches(
    painted: Sequence[Patch],
    whole: Sequence[Patch],
    extractor: StrokeExtractor,
    scaling: Scaling,
    class_count: int,
    rng: np.random.Generator,
) -> Reading:
    """Sample the paint of all the patches, and keep every superpixel of the `whole` ones."""
    jobs = [(patch, True) for patch in whole] + [(patch, False) for patch in painted if patch not in whole]
    read = partial(_read, extractor, scaling, class_count, _MOST_PAINTED_ROWS / len(painted), len(whole))
    items = list(zip(jobs, rng.spawn(len(jobs)), strict=True))
    parts, kept = zip(*map_tasks(read, items, "Describing images", portable=True), strict=True)
    whole = kept[: len(whole)]

    places = np.vstack([part.places for part in parts])
    classes = places.sum(axis=0) > 0
    if np.count_nonzero(classes) < 2:
        where = "all but one class's labels lie" if classes.any() else "every labelled pixel lies"
        raise InputError(f"{where} where its image holds no measurement")
    widths = np.vstack([part.widths for part in parts])
    return Reading(
        Examples(
            _stacked([part.rows for part in parts]), discount_thin(places[:, classes], widths[:, classes])
        ),
        np.array([(at, stroke) for at, part in enumerate(parts) for stroke in part.strokes]),
        _stacked([one.views.rows(one.sampled) for one in whole]),
        [one._replace(counts=one.counts[:, classes]) for one in whole],
        classes,
    )


def _read(
    extractor: StrokeExtractor,
    scaling: Scaling,
    class_count: int,
    budget: float,
    whole_count: int,
    item: tuple[tuple[Patch, bool], np.random.Generator],
) -> tuple[_Paint, WholePatch | None]:
    (patch, is_whole), rng = item
    pixels = patch.read_pixels()
    missing = patch.missing(pixels)
    mask = (
        np.full(pixels.shape[:2], UNLABELLED, np.uint8)
        if patch.sample.mask is None
        else patch.read_mask(pixels)
    )
    if not is_whole:
        extractor = extractor.near(mask != UNLABELLED)
    graph = extractor.apply(fill_gaps(pixels, missing), scaling, cache=True)
    views, (numbers, centres, grid, _) = Views.of(graph), graph.superpixels
    assert grid is not None
    counts = count_labels(mask, numbers, len(centres), class_count)
    areas = np.bincount(numbers.ravel() if missing is None else numbers[~missing], minlength=len(centres))
    # The same superpixels whatever is painted, so that a new stroke changes no more than it must.
    sampled = np.random.default_rng(0).permutation(np.flatnonzero(areas))[
        : _ROWS_FROM_ANYWHERE // whole_count
    ]

    cover = counts.reshape(*grid, -1) / np.float32(extractor.size**2)
    places = count_places(cover).reshape(counts.shape)
    chosen, multiples = sample_by_importance(places @ (1 / np.maximum(places.sum(axis=0), 1e-9)), budget, rng)
    paint = _Paint(
        views.rows(chosen),
        places[chosen] * multiples[:, None],
        measure_widths(cover).reshape(counts.shape)[chosen],
        number_strokes(cover).ravel()[chosen],
    )
    return paint, WholePatch(views, grid, graph.edges, counts, areas, sampled) if is_whole else None


def _stacked(parts: Sequence[Rows]) -> Rows:
    return {view: np.vstack([part[view] for part in parts]) for view in parts[0]}
