"""The sample of superpixels that the local classifiers learn from."""

from dataclasses import replace

import numpy as np

from labelfield.errors import InputError
from labelfield.inference.softmax import softmax
from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.examples import PatchReader, concatenate, share_budget
from labelfield.models.mixture.local import Overview, Rows
from labelfield.models.mixture.recipe import Recipe
from labelfield.models.mixture.survey import Survey
from labelfield.runtime.tasks import map_tasks

_MOST_ROWS = 60_000
_MOST_WITH_MIRRORS = 350_000
"""Mirror images are described only until there are this many superpixels in all."""
_DRAFT_STEPS, _SHARE_ROUNDS, _LEAST_SHARE = 100, 5, 0.002


def sample_rows(
    reader: PatchReader, survey: Survey, costs: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> tuple[Rows, Overview]:
    """Describe every patch, and the mirror images that there is time for, and sample their superpixels."""
    numbers, count, spare = np.arange(len(costs)), len(costs), _MOST_WITH_MIRRORS - costs.sum()
    if recipe.mirror and spare > 0:
        numbers = np.append(numbers, cover_classes(survey.counts, costs, spare, rng))
    jobs = share_budget(_MOST_ROWS, survey, numbers, reader.class_weights, rng)
    jobs[count:] = [job._replace(patch=job.patch._replace(mirrored=True)) for job in jobs[count:]]
    parts, overviews = zip(*map_tasks(reader.rows, jobs, "Describing images", portable=True), strict=True)
    if not any(part.targets.any() for part in parts):
        raise InputError("every labelled pixel lies where its image holds no measurement")
    rows, originals = concatenate(parts), sum(len(part.inputs) for part in parts[:count])
    if len(jobs) > count and _is_handed(rows, originals, recipe.classifier, rng):
        rows = concatenate(parts[:count])
    if survey.is_scribbled:
        rows = _weighted_by_area(rows, recipe, rng)
    return rows, concatenate(overviews[:count])


def _draft_logits(
    rows: Rows, targets: np.ndarray, settings: MlpSettings, rng: np.random.Generator
) -> np.ndarray:
    """Every row's scores from a classifier that is trained briefly on `targets`."""
    mlp = fit_mlp(rows.inputs, targets, replace(settings, steps=_DRAFT_STEPS), rng, rows.base)
    return mlp.logits(rows.inputs) + (0 if rows.base is None else rows.base)


def _weighted_by_area(rows: Rows, recipe: Recipe, rng: np.random.Generator) -> Rows:
    """Weigh each class by how much of the images it seems to cover, however much of it was drawn.

    The shares come from the rows with no target, by the EM of Saerens, Latinne and Decaestecker (2002).
    """
    even = rows.targets / np.maximum(rows.targets.sum(axis=0), 1e-9)
    logits = _draft_logits(rows, even, recipe.classifier, rng)[~rows.targets.any(axis=1)]
    shares = np.ones(even.shape[1])
    for _ in range(_SHARE_ROUNDS):
        shares = softmax(logits + np.log(shares)).mean(axis=0) + _LEAST_SHARE
    return rows._replace(targets=even * shares ** (1 - recipe.balance))


def _is_handed(rows: Rows, originals: int, settings: MlpSettings, rng: np.random.Generator) -> bool:
    """Whether a mirror changes a class, as it does "left lung": a classifier then fails in mirror image."""
    is_original = np.arange(len(rows.inputs)) < originals
    labels = _draft_logits(rows, rows.targets * is_original[:, None], settings, rng).argmax(axis=1)
    hits = rows.targets * (labels[:, None] == np.arange(rows.targets.shape[1]))
    before, after = (
        hits[part].sum(axis=0) / (rows.targets[part].sum(axis=0) + 1e-9)
        for part in (is_original, ~is_original)
    )
    return bool(np.any((before > 0.7) & (after < before / 2) & rows.targets[originals:].any(axis=0)))
