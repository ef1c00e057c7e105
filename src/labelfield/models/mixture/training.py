"""Train a mixture of CRFs module by module (He et al., section 4.2), in memory that does not grow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.data.dataset import Dataset
from labelfield.data.source import ImageSource
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.inference.softmax import softmax
from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.crf import Crf
from labelfield.models.mixture.crf_learning import CrfSettings, crops, fit_crf, starting_crfs
from labelfield.models.mixture.examples import HeldOut, Job, PatchReader, concatenate
from labelfield.models.mixture.local import Overview, Rows, fit_local, global_term
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.pixel_learning import calibrate, fit_correction, gather_pixels
from labelfield.models.mixture.pixels import PixelStage
from labelfield.models.mixture.recipe import Recipe
from labelfield.models.mixture.survey import Survey, take_survey
from labelfield.runtime.tasks import map_tasks

_SURVEY_SIDE = 1024
# Superpixels to describe, to train the classifiers on, and to hold out; and pixels to hold out.
_MOST_DESCRIBED, _MOST_ROWS, _MOST_HELD_OUT, _MOST_PIXELS = 2_000_000, 60_000, 240_000, 150_000
_MOST_WITH_MIRRORS = 350_000


def fit_pixel_model(
    dataset: Dataset,
    recipe: Recipe,
    rng: np.random.Generator,
    scores: Sequence[Sequence[ImageSource]] | None = None,
) -> PixelModel:
    """Train on masks or scribbles. `scores` holds each sample's outside class probabilities."""
    scores = scores or [()] * len(dataset)
    survey = take_survey(dataset, scores, _SURVEY_SIDE)
    if np.count_nonzero(survey.counts.sum(axis=0)) < 2:
        only = dataset.classes.names[survey.counts.sum(axis=0).argmax()]
        raise InputError(f"only the class {only!r} is labelled; label at least two")
    scaling = Scaling.fit([sample.image for sample in dataset.samples], recipe.rgb_bands)
    describer = recipe.describer.fit(survey, scaling, rng)
    longest = max(max(patch.sample.image.shape[:2]) for patch in survey.patches)
    if longest > min(_SURVEY_SIDE, describer.tile_side):
        survey = take_survey(dataset, scores, describer.tile_side, describer.tile_margin)

    costs = np.array([describer.superpixel_count(patch.tile.window.shape) for patch in survey.patches])
    used = cover_classes(survey.counts, costs, _MOST_DESCRIBED, rng)
    survey = replace(
        survey, patches=tuple(survey.patches[index] for index in used), counts=survey.counts[used]
    )
    weights = _class_weights(survey.counts.sum(axis=0), recipe.balance)
    reader = PatchReader(
        describer,
        scaling,
        weights,
        recipe.folds,
        by_blocks=len(used) < recipe.folds,
        anywhere=survey.is_scribbled * (1 + 4000 // len(used)),
    )

    recipe = replace(recipe, classifier=replace(recipe.classifier, prescaled=describer.prescaled))
    fit = fit_local(*_sample_rows(reader, survey, costs[used], recipe, rng), recipe, rng)
    local = fit.merged()
    # The gate must see as much of a scene as it was trained on.
    tile_side = describer.tile_side if local.gate is None else min(describer.tile_side, 3 * longest // 2)
    model = PixelModel(dataset.classes, scaling, describer, tile_side, local, len(scores[0]))

    kept = cover_classes(survey.counts, costs[used], _MOST_HELD_OUT if recipe.folds > 1 else 1, rng)
    jobs = _jobs(survey, weights, kept, _MOST_PIXELS, rng)
    held_out = list(map_tasks(partial(reader.held_out, fit), jobs, "Scoring held-out images", portable=True))
    return _fit_structure(model, held_out, weights, survey.is_scribbled, recipe, rng)


def _sample_rows(
    reader: PatchReader, survey: Survey, costs: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> tuple[Rows, Overview]:
    """Describe every patch, and the mirror images that there is time for, and sample their superpixels."""
    count, spare = len(costs), _MOST_WITH_MIRRORS - costs.sum()
    again = cover_classes(survey.counts, costs, spare, rng) if recipe.mirror and spare > 0 else []
    jobs = _jobs(survey, reader.class_weights, np.array([*range(count), *again]), _MOST_ROWS, rng)
    jobs[count:] = [job._replace(patch=job.patch._replace(mirrored=True)) for job in jobs[count:]]
    parts, overviews = zip(*map_tasks(reader.rows, jobs, "Describing images", portable=True), strict=True)
    rows, originals = concatenate(parts), sum(len(part.inputs) for part in parts[:count])
    if not originals:
        raise InputError("every labelled pixel lies where its image holds no measurement")
    if len(again) and _is_handed(rows, originals, recipe.classifier, rng):
        rows = concatenate(parts[:count])
    if survey.is_scribbled:
        rows = _weighted_by_area(rows, recipe, rng)
    return rows, concatenate(overviews[:count])


def _weighted_by_area(rows: Rows, recipe: Recipe, rng: np.random.Generator) -> Rows:
    """Weigh each class by how much of the images it seems to cover, however much of it was drawn."""
    even = rows.targets / np.maximum(rows.targets.sum(axis=0), 1e-9)
    mlp = fit_mlp(rows.inputs, even, replace(recipe.classifier, steps=100), rng, rows.base)
    inputs, base = rows.take(np.flatnonzero(~rows.targets.any(axis=1)))
    logits = mlp.logits(inputs) + (0 if base is None else base)
    shares = np.full(even.shape[1], 1 / even.shape[1])
    for _ in range(5):
        shares = softmax(logits + np.log(shares)).mean(axis=0) + 0.002
    return rows._replace(targets=even * shares ** (1 - recipe.balance))


def _is_handed(rows: Rows, originals: int, settings: MlpSettings, rng: np.random.Generator) -> bool:
    """Whether a mirror changes the classes, as it does "left lung": then a classifier fails in mirror image."""
    is_original = np.arange(len(rows.inputs)) < originals
    mlp = fit_mlp(
        rows.inputs, rows.targets * is_original[:, None], replace(settings, steps=100), rng, rows.base
    )
    hits = (
        rows.targets
        * np.eye(rows.targets.shape[1])[
            (mlp.logits(rows.inputs) + (0 if rows.base is None else rows.base)).argmax(axis=1)
        ]
    )
    before, after = (
        hits[part].sum(axis=0) / (rows.targets[part].sum(axis=0) + 1e-9)
        for part in (is_original, ~is_original)
    )
    return bool(np.any((before > 0.7) & (after < before / 2) & rows.targets[originals:].any(axis=0)))


def _fit_structure(
    model: PixelModel,
    held_out: Sequence[HeldOut],
    weights: np.ndarray,
    scribbled: bool,
    recipe: Recipe,
    rng: np.random.Generator,
) -> PixelModel:
    if recipe.crf is None or model.local is None:
        marginals = [example.field.local_marginals() for example in held_out]
        return calibrate(model, gather_pixels(held_out, marginals, blended=False))
    # Strokes lie inside objects, where smoothing is always right, so they would teach the CRF to erase.
    settings = recipe.crf if recipe.folds > 1 and not scribbled else replace(recipe.crf, steps=0)
    crf, marginals = _choose_crf(global_term(model.local), held_out, settings, rng)
    pixels, correction = gather_pixels(held_out, marginals, blended=True), None
    if not scribbled:  # Strokes keep away from boundaries, so they cannot teach where those lie.
        correction, pixels = fit_correction(pixels, weights, recipe.correction, rng)
    return calibrate(replace(model, crf=crf, pixel_stage=PixelStage(correction)), pixels)


def _choose_crf(
    log_shares: np.ndarray, held_out: Sequence[HeldOut], settings: CrfSettings, rng: np.random.Generator
) -> tuple[Crf, list[np.ndarray]]:
    """The best of the CRFs that the settings allow, and its marginals on the held-out patches."""
    fields = [example.field for example in held_out]
    pieces = map_tasks(lambda example: crops(*example[:4]), held_out)
    examples = [crop for cut in pieces for crop in cut]
    cues = [
        sum(edges.cues.sum(axis=1) for edges in alike) / max(sum(len(edges.pairs) for edges in alike), 1)
        for alike in zip(*(field.edges for field in fields), strict=True)
    ]
    candidates = []
    for start in starting_crfs(settings, log_shares, fields[0].log_scores.shape[1], cues):
        crf = fit_crf(start, examples, settings, rng)
        candidates.append((crf, list(map_tasks(crf.marginals, fields))))

    def hits(candidate: tuple[Crf, list[np.ndarray]]) -> float:
        pairs = zip(held_out, candidate[1], strict=True)
        return sum(
            float(np.take_along_axis(one.targets, found.argmax(axis=1)[:, None], 1).sum())
            for one, found in pairs
        )

    return max(candidates, key=hits)


def _class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """Weights under which the mean labelled pixel weighs 1."""
    weights = np.maximum(counts, 1) ** -balance
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)


def _jobs(
    survey: Survey, weights: np.ndarray, numbers: np.ndarray, budget: int, rng: np.random.Generator
) -> list[Job]:
    """Share a budget among some patches, by the weight of their labels."""
    masses = survey.counts[numbers] @ weights
    return [
        Job(int(number), survey.patches[number], budget * mass / masses.sum(), own_rng)
        for number, mass, own_rng in zip(numbers, masses, rng.spawn(len(numbers)), strict=True)
    ]
