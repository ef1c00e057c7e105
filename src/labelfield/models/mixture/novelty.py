"""How unlike the training images an image is: how far its superpixels lie from their nearest known ones."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.annotations.dataset import spread
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.regions.pooling import sample
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_PATCHES, _COPIES, _KNOWN, _ASKED = 24, 16, 640, 256
_HEADROOMS = (1.8, 1.4, 1.2, 1.1)
"""An image is unfamiliar if it lies this many times as far as any held-out training patch.

They are for one, two, three and more training images, as a few show little of how images vary.
"""
_FLAT = 0.1
"""A field is empty if its blurred brightness deviates by less than this share of the training images'."""


@stored_as("novelty")
@dataclass(frozen=True)
class Novelty:
    known: np.ndarray
    """(n, D) float16: the standardised appearance of some training superpixels."""
    mean: np.ndarray
    scale: np.ndarray
    token_width: int
    """How many of the first columns are tokens, which come at their own scale."""
    limit: float
    """The mean distance beyond which an image is unfamiliar."""

    @classmethod
    def fit(cls, data: TrainingSet, rng: np.random.Generator) -> Novelty:
        originals = data.jobs(0, np.array(spread(list(range(len(data.costs))), _PATCHES)), rng)
        jobs = [*originals, *spread(list(data.copies), _COPIES)]
        parts, folds, (token_width, *_) = zip(
            *map_tasks(partial(_read, data.reader), jobs, portable=True), strict=True
        )
        numbers = {patch.sample.stem: number for number, patch in enumerate(data.statistics.patches)}
        if (
            1 < len(numbers) < data.reader.folds.total
        ):  # The folds are then blocks, which resemble each other.
            folds = tuple(
                np.full(len(part), numbers[job.patch.sample.stem])
                for part, job in zip(parts, jobs, strict=True)
            )
        rows = np.concatenate(parts)
        mean, deviation = rows.mean(axis=0), rows.std(axis=0)
        scale = 1 / np.maximum(deviation, max(0.05 * float(np.median(deviation)), 1e-3))
        scale[:token_width] = 1
        chosen = rng.permutation(len(rows))[:_KNOWN]
        known, known_folds = (rows[chosen] - mean) * scale, np.concatenate(folds)[chosen]
        distances = [
            _held_out_distance((part - mean) * scale, own_folds, known, known_folds)
            for part, own_folds in zip(parts[: len(originals)], folds, strict=False)
            if len(part)
        ]
        limit = _HEADROOMS[min(len(numbers), len(_HEADROOMS)) - 1] * max(*distances, 1e-3)
        return cls(known.astype(np.float16), mean, scale, token_width, limit)

    def apply(self, graph: SuperpixelGraph, missing: np.ndarray | None) -> float | None:
        """Over 1 for an unfamiliar window; None for one that holds no measurement."""
        rows = (_appearance(graph, _some_nodes(graph, missing)) - self.mean) * self.scale
        # Tokens depend on the whole view, so those of an empty field are like no others.
        is_empty = graph.maps is not None and graph.maps.filters.colours[2][..., 0].std() < _FLAT
        first = self.token_width * is_empty
        distances = _distances(rows[:, first:], self.known[:, first:].astype(np.float32))
        return float(distances.min(axis=1).mean() / self.limit) if len(rows) else None


def _read(reader: PatchReader, job: PatchJob) -> tuple[np.ndarray, np.ndarray, int]:
    """The appearance and the fold of some superpixels, and how many of the columns are tokens."""
    found = reader.read(job)
    nodes = _some_nodes(found.graph, found.missing)
    deepest = found.graph.maps.tokens[-1:] if found.graph.maps else []
    return _appearance(found.graph, nodes), found.folds[nodes], sum(layer.shape[2] for layer in deepest)


def _appearance(graph: SuperpixelGraph, nodes: np.ndarray) -> np.ndarray:
    """The deepest tokens and the finest filters. Shallower tokens vary as much within an image as between."""
    if graph.maps is None:
        return graph.descriptors[nodes]
    filters = graph.maps.filters
    maps = [*graph.maps.tokens[-1:], filters.colours[1], filters.textures[0]]
    return sample(maps, graph.superpixels.centres[nodes])


def _some_nodes(graph: SuperpixelGraph, missing: np.ndarray | None) -> np.ndarray:
    numbers = graph.superpixels.numbers
    measured = numbers.ravel() if missing is None else numbers[~missing]
    return (
        measured[np.random.default_rng(0).integers(len(measured), size=_ASKED)] if len(measured) else measured
    )


def _held_out_distance(
    rows: np.ndarray, folds: np.ndarray, known: np.ndarray, known_folds: np.ndarray
) -> float:
    distances = _distances(rows, known)
    return float(np.where(folds[:, None] == known_folds, distances.max(), distances).min(axis=1).mean())


def _distances(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(known).sum(axis=1) - 2 * rows @ known.T
    return np.sqrt(squares.clip(0))
