"""Train a mixture of CRFs module by module (He et al., section 4.2), in memory that does not grow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.data.dataset import Dataset
from labelfield.data.source import ImageSource
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.crf import Crf
from labelfield.models.mixture.crf_learning import CrfSettings, crops, fit_crf, starting_crfs
from labelfield.models.mixture.examples import HeldOut, PatchReader, share_budget
from labelfield.models.mixture.local import fit_local, global_term
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.pixel_learning import calibrate, fit_correction, gather_pixels
from labelfield.models.mixture.pixels import PixelStage
from labelfield.models.mixture.recipe import Recipe
from labelfield.models.mixture.rows import sample_rows
from labelfield.models.mixture.survey import take_survey
from labelfield.runtime.tasks import map_tasks

_SURVEY_SIDE = 1024
# Superpixels to describe and to hold out; and pixels to hold out.
_MOST_DESCRIBED, _MOST_HELD_OUT, _MOST_PIXELS = 2_000_000, 240_000, 150_000
_UNLABELLED_ROWS = 4000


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
    anywhere = 1 + _UNLABELLED_ROWS // len(used) if survey.is_scribbled else 0
    reader = PatchReader(describer, scaling, weights, recipe.folds, len(used) < recipe.folds, anywhere)

    recipe = replace(recipe, classifier=replace(recipe.classifier, prescaled=describer.prescaled))
    fit = fit_local(*sample_rows(reader, survey, costs[used], recipe, rng), recipe, rng)
    local = fit.merged()
    # The gate must see as much of a scene as it was trained on.
    tile_side = describer.tile_side if local.gate is None else min(describer.tile_side, 3 * longest // 2)
    model = PixelModel(dataset.classes, scaling, describer, tile_side, local, len(scores[0]))

    kept = cover_classes(survey.counts, costs[used], _MOST_HELD_OUT if recipe.folds > 1 else 1, rng)
    jobs = share_budget(_MOST_PIXELS, survey, kept, weights, rng)
    held_out = list(map_tasks(partial(reader.held_out, fit), jobs, "Scoring held-out images", portable=True))
    return _fit_structure(model, held_out, weights, survey.is_scribbled, recipe, rng)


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
        np.sum([cues.sum(axis=1) for _, cues in alike], axis=0)
        / max(sum(len(pairs) for pairs, _ in alike), 1)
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
