"""Read a bounded part of the training images: what is painted, and what is not."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.errors import InputError
from labelfield.features.gaps import fill_gaps
from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import sample_by_importance
from labelfield.models.mixture.statistics import Patch
from labelfield.models.mixture.strokes.expert_fitting import Examples
from labelfield.models.mixture.strokes.views import Rows, StrokeExtractor, Views
from labelfield.regions.links import Edges
from labelfield.regions.pooling import count_labels
from labelfield.runtime.tasks import map_tasks

_MOST_PAINTED_ROWS, _ROWS_FROM_ANYWHERE = 16_000, 8000
_PLACE_RADIUS = 3
"""In superpixels. Paint within about this distance counts as one place, however wide the brush."""


class Scene(NamedTuple):
    """A patch that the model labels for itself."""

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
    """Superpixels from all over the scenes."""
    scenes: list[Scene]
    classes: np.ndarray
    """(L,): which K classes are painted."""


def read_patches(
    painted: Sequence[Patch],
    scenes: Sequence[Patch],
    extractor: StrokeExtractor,
    scaling: Scaling,
    class_count: int,
    rng: np.random.Generator,
) -> Reading:
    """Sample the paint of all the patches, and keep the `scenes` whole."""
    jobs = [(patch, True) for patch in scenes] + [(patch, False) for patch in painted if patch not in scenes]
    read = partial(_read, extractor, scaling, class_count, _MOST_PAINTED_ROWS / len(painted), len(scenes))
    items = list(zip(jobs, rng.spawn(len(jobs)), strict=True))
    examples, strokes, kept = zip(*map_tasks(read, items, "Describing images", portable=True), strict=True)
    return gathered(examples, strokes, kept[: len(scenes)])


def gathered(examples: Sequence[Examples], strokes: Sequence[np.ndarray], scenes: Sequence[Scene]) -> Reading:
    places = np.vstack([part.places for part in examples])
    classes = places.sum(axis=0) > 0
    if np.count_nonzero(classes) < 2:
        where = "all but one class's labels lie" if classes.any() else "every labelled pixel lies"
        raise InputError(f"{where} where its image holds no measurement")
    return Reading(
        Examples(_stacked([part.rows for part in examples]), places[:, classes]),
        np.vstack([np.column_stack([np.full_like(one, at), one]) for at, one in enumerate(strokes)]),
        _stacked([scene.views.rows(scene.sampled) for scene in scenes]),
        [scene._replace(counts=scene.counts[:, classes]) for scene in scenes],
        classes,
    )


def count_places(counts: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Turn painted pixels (N, L) into places: a dab sums to about one, and a line grows with its length."""
    bell = np.exp(-0.5 * np.linspace(-3, 3, 6 * _PLACE_RADIUS + 1, dtype=np.float32) ** 2)
    nearby = cv2.sepFilter2D(counts.reshape(*grid, -1), -1, bell, bell, borderType=cv2.BORDER_CONSTANT)
    return counts / np.maximum(nearby.reshape(counts.shape), 1)


def _read(
    extractor: StrokeExtractor,
    scaling: Scaling,
    class_count: int,
    budget: float,
    scene_count: int,
    item: tuple[tuple[Patch, bool], np.random.Generator],
) -> tuple[Examples, np.ndarray, Scene | None]:
    (patch, is_scene), rng = item
    pixels = patch.read_pixels()
    missing = patch.missing(pixels)
    graph = extractor.apply(fill_gaps(pixels, missing), scaling, cache=True)
    views, (numbers, centres, grid, _) = Views.of(graph), graph.superpixels
    assert grid is not None
    counts = np.zeros((len(centres), class_count), np.float32)
    if patch.sample.mask is not None:
        counts = count_labels(patch.read_mask(pixels), numbers, *counts.shape)
    areas = np.bincount(numbers.ravel() if missing is None else numbers[~missing], minlength=len(centres))
    sampled = np.random.default_rng(0).permutation(np.flatnonzero(areas))[
        : _ROWS_FROM_ANYWHERE // scene_count
    ]
    scene = Scene(views, grid, graph.edges, counts, areas, sampled)
    return *sample_paint(scene, budget, rng), scene if is_scene else None


def sample_paint(scene: Scene, budget: float, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
    """About `budget` painted superpixels, and the number of each one's stroke."""
    places = count_places(scene.counts, scene.grid)
    importance = places @ (1 / np.maximum(places.sum(axis=0), 1e-9))
    chosen, multiples = sample_by_importance(importance, budget, rng)
    is_painted = (scene.counts.sum(axis=1) > 0).reshape(scene.grid).astype(np.uint8)
    # Superpixels stray from their cells, which can leave a gap in a stroke.
    _, strokes = cv2.connectedComponents(cv2.dilate(is_painted, np.ones((2, 2), np.uint8)))
    return Examples(scene.views.rows(chosen), places[chosen] * multiples[:, None]), strokes.ravel()[chosen]


def _stacked(parts: Sequence[Rows]) -> Rows:
    return {view: np.vstack([part[view] for part in parts]) for view in parts[0]}
