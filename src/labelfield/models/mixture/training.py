"""Train a mixture of CRFs module by module (He et al., section 4.2), in memory that does not grow."""

from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.examples import PatchReader, share_budget
from labelfield.models.mixture.folds import assign_folds
from labelfield.models.mixture.local import fit_local
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.recipe import Recipe
from labelfield.models.mixture.rows import sample_rows
from labelfield.models.mixture.structure import fit_structure
from labelfield.models.mixture.survey import take_survey
from labelfield.runtime.tasks import map_tasks

_SURVEY_SIDE = 1024
# Superpixels to describe and to hold out; and pixels to hold out.
_MOST_DESCRIBED, _MOST_HELD_OUT, _MOST_PIXELS = 2_000_000, 240_000, 150_000
_UNLABELLED_ROWS = 4000


def fit_pixel_model(dataset: Dataset, recipe: Recipe, rng: np.random.Generator) -> PixelModel:
    """Train on masks or scribbles."""
    survey = take_survey(dataset, _SURVEY_SIDE)
    if np.count_nonzero(survey.counts.sum(axis=0)) < 2:
        only = dataset.classes.names[survey.counts.sum(axis=0).argmax()]
        raise InputError(f"only the class {only!r} is labelled; label at least two")
    scaling = Scaling.fit([sample.image for sample in dataset.samples], recipe.rgb_bands)
    describer = recipe.describer.fit(survey, scaling, rng)
    longest = max(max(patch.sample.image.shape[:2]) for patch in survey.patches)
    if longest > min(_SURVEY_SIDE, describer.tile_side):
        survey = take_survey(dataset, describer.tile_side, describer.tile_margin)

    costs = np.array([describer.superpixel_count(patch.tile.window.shape) for patch in survey.patches])
    used = cover_classes(survey.counts, costs, _MOST_DESCRIBED, rng)
    survey = replace(
        survey, patches=tuple(survey.patches[index] for index in used), counts=survey.counts[used]
    )
    weights = _class_weights(survey.counts.sum(axis=0), recipe.balance)
    anywhere = 1 + _UNLABELLED_ROWS // len(used) if survey.is_scribbled else 0
    reader = PatchReader(describer, scaling, weights, assign_folds(survey, recipe.folds), anywhere)

    recipe = replace(recipe, classifier=replace(recipe.classifier, prescaled=describer.prescaled))
    fit = fit_local(*sample_rows(reader, survey, costs[used], recipe, rng), recipe, rng)
    local = fit.merged()
    # The gate must see as much of a scene as it was trained on.
    tile_side = describer.tile_side if local.gate is None else min(describer.tile_side, 3 * longest // 2)
    model = PixelModel(
        dataset.classes, scaling, describer, tile_side, local, len(dataset.samples[0].external_scores)
    )

    kept = cover_classes(survey.counts, costs[used], _MOST_HELD_OUT if recipe.folds > 1 else 1, rng)
    jobs = share_budget(_MOST_PIXELS, survey, kept, weights, rng)
    held_out = list(map_tasks(partial(reader.held_out, fit), jobs, "Scoring held-out images", portable=True))
    return fit_structure(model, held_out, survey.is_scribbled, recipe, rng)


def _class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """Weights under which the mean labelled pixel weighs 1."""
    weights = np.maximum(counts, 1) ** -balance
    return (weights * counts.sum() / (weights @ counts)).astype(np.float32)
