"""How unlike the training images an image is: how far some of its places lie from the nearest known ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.annotations.dataset import spread
from labelfield.models.mixture.features.appearance import Appearance
from labelfield.models.mixture.features.graph import at_places
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_PATCHES, _COPIES, _KNOWN = 24, 16, 640
_HEADROOMS = (1.8, 1.4, 1.2, 1.1)
"""An image is unfamiliar if it lies this many times as far as any held-out training patch.

They are for one, two, three and more training images, as a few show little of how images vary.
"""

Seen = tuple[Appearance, np.ndarray]
"""A patch's appearance, and its map of folds."""


def _on_superpixels(reader: PatchReader, job: PatchJob) -> Seen:
    found = reader.read_pixels(job)
    graph = reader.extractor.apply(found.pixels, found.scaling, cache=True)
    return Appearance.of_graph(graph, found.missing), found.folds


@stored_as("novelty")
@dataclass(frozen=True)
class Novelty:
    known: np.ndarray
    """(n, D) float16: the standardised appearance of some places in the training images."""
    mean: np.ndarray
    scale: np.ndarray
    token_width: int
    """How many of the first columns are tokens, which come at their own scale."""
    limit: float
    """The mean distance beyond which an image is unfamiliar."""

    @classmethod
    def fit(
        cls,
        data: TrainingSet,
        rng: np.random.Generator,
        look: Callable[[PatchReader, PatchJob], Seen] = _on_superpixels,
    ) -> Novelty:
        originals = data.jobs(0, np.array(spread(list(range(len(data.costs))), _PATCHES)), rng)
        jobs = [*originals, *spread(list(data.copies), _COPIES)]
        seen = [
            (one.rows, at_places(folds, one.places), one.token_width)
            for one, folds in map_tasks(partial(look, data.reader), jobs, portable=True)
        ]
        parts, folds, (token_width, *_) = zip(*seen, strict=True)
        numbers = {patch.sample.stem: number for number, patch in enumerate(data.statistics.patches)}
        if (
            1 < len(numbers) < data.reader.folds.total
        ):  # The folds are then blocks, which resemble each other.
            folds = tuple(
                np.full(len(part), numbers[job.patch.sample.stem])
                for part, job in zip(parts, jobs, strict=True)
            )
        rows = np.concatenate([part for part in parts if len(part)])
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

    def apply(self, appearance: Appearance) -> float | None:
        """Over 1 for an unfamiliar window; None for one that holds no measurement."""
        if not len(appearance.rows):
            return None
        rows = (appearance.rows - self.mean) * self.scale
        # Tokens depend on the whole view, so those of an empty field are like no others.
        first = self.token_width * appearance.is_empty
        distances = _distances(rows[:, first:], self.known[:, first:].astype(np.float32))
        return float(distances.min(axis=1).mean() / self.limit)


def _held_out_distance(
    rows: np.ndarray, folds: np.ndarray, known: np.ndarray, known_folds: np.ndarray
) -> float:
    distances = _distances(rows, known)
    return float(np.where(folds[:, None] == known_folds, distances.max(), distances).min(axis=1).mean())


def _distances(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    squares = np.square(rows).sum(axis=1)[:, None] + np.square(known).sum(axis=1) - 2 * rows @ known.T
    return np.sqrt(squares.clip(0))
