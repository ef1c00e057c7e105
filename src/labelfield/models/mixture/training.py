"""Train a mixture of CRFs stage by stage (He et al., section 4.2), in memory that does not grow."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.inference.softmax import tempered
from labelfield.models.mixture.copies import drop_harmful_changes, with_copies
from labelfield.models.mixture.crf.calibration import fit_inverse_temperature
from labelfield.models.mixture.crf.model import infer
from labelfield.models.mixture.decoder.base import Decoder
from labelfield.models.mixture.decoder.network import NetworkDecoder
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.estimate import estimate
from labelfield.models.mixture.features.grid import GridSettings
from labelfield.models.mixture.held_out import score_held_out
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.novelty import Novelty
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import count_labels_by_tile
from labelfield.models.mixture.strokes.training import fit_from_strokes
from labelfield.models.mixture.survey import TILE_SIDE, Survey
from labelfield.models.mixture.token_spacing import with_cheapest_tokens
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.models.mixture.unary.fitting import FittedUnary
from labelfield.models.mixture.unary.samples import draw_samples, weighted_by_area
from labelfield.runtime.tasks import map_tasks

_LARGEST_NETWORK_TILE, _MOST_SCORES = 1280, 2**25
"""A network holds many values for each pixel of a tile, among them a score for every class."""
_NETWORK_PATCH = 768
"""It learns from a bounded number of pixels. Small patches spread them over more of a large image."""


class Fitted(NamedTuple):
    """A model, what it learned from, and any versions of its stages that each left out a fold."""

    model: MixtureModel
    data: TrainingSet
    unaries: FittedUnary | None = None
    decoders: tuple[Decoder, ...] = ()


def fit_mixture(dataset: Dataset, settings: MixtureSettings, rng: np.random.Generator) -> MixtureModel:
    """Train on the masks or strokes of images."""
    return fit_surveyed(Survey.of(dataset, settings.rgb_bands), settings, rng).model


def fit_surveyed(survey: Survey, settings: MixtureSettings, rng: np.random.Generator) -> Fitted:
    dataset, spacing, statistics, scaling = survey
    has_scores = bool(dataset.samples[0].external_scores)
    are_strokes = statistics.is_scribbled and dataset.kind != "objects"
    if are_strokes and isinstance(settings.extractor, GridSettings) and not has_scores:
        fitted = Fitted(*fit_from_strokes(dataset, statistics, scaling, settings, rng))
    else:
        fitted = _fit_stages(survey, settings, rng)
    model = replace(
        fitted.model,
        spacing=spacing,
        min_object_sizes=survey.min_object_sizes(),
        novelty=Novelty.fit(fitted.data, rng) if settings.folds > 1 else None,
    )
    return fitted._replace(model=model)


def _fit_stages(survey: Survey, settings: MixtureSettings, rng: np.random.Generator) -> Fitted:
    dataset, _, statistics, scaling = survey
    extractor = settings.extractor.fit(statistics, scaling, rng)
    longest = max(max(patch.sample.image.grid) for patch in statistics.patches)
    side = tile_side = extractor.tile_side
    if isinstance(settings.decoder, NetworkSettings):
        tile_side = min(tile_side, _LARGEST_NETWORK_TILE, math.isqrt(_MOST_SCORES // len(dataset.classes)))
        side = tile_side if longest <= tile_side else min(tile_side, _NETWORK_PATCH)
    if longest > min(TILE_SIDE, side):
        statistics = count_labels_by_tile(dataset, side, min(extractor.tile_margin, side // 8))
    data = TrainingSet.choose(statistics, extractor, scaling, settings.balance, settings.folds, rng)
    scribbled = data.statistics.is_scribbled

    classifier = settings.classifier_for(data)
    if settings.folds > 1:
        data = with_cheapest_tokens(data, classifier, rng)
        data = with_copies(data, settings.changes, settings.copy_superpixels, rng)
    samples, overview = draw_samples(data, rng)
    if scribbled:
        samples = weighted_by_area(samples, classifier, settings.balance, rng)
    data, samples = drop_harmful_changes(data, samples, classifier, settings.least_harm, rng)
    unaries = replace(settings.unary, classifier=classifier).fit(samples, overview, settings.folds, rng)
    del samples
    unary, held_out = unaries.merged(), score_held_out(data, unaries, rng)

    crf = None
    if settings.crf is not None:
        # Strokes lie inside objects, where smoothing is always right, so they would teach the CRF to erase.
        steps = settings.crf.steps if settings.folds > 1 and not scribbled else 0
        crf = replace(settings.crf, steps=steps).fit(held_out, unary.global_term(), rng)
    marginals = list(map_tasks(lambda patch: infer(crf, patch.field), held_out))
    inverse_temperature = fit_inverse_temperature(held_out, marginals)
    marginals = [tempered(found, inverse_temperature) for found in marginals]

    decoders = settings.decoder.fit(data, held_out, marginals, rng)

    # The gate must see as much of a scene as it was trained on.
    if unary.gate is not None:
        tile_side = min(tile_side, 3 * longest // 2)
    tile_margin = min(extractor.tile_margin, tile_side // 8)
    if isinstance(decoders.decoder, NetworkDecoder):
        tile_margin = min(tile_margin, decoders.decoder.network.margin)
    model = MixtureModel(
        classes=dataset.classes,
        scaling=scaling,
        extractor=data.reader.extractor,
        unary=unary,
        crf=crf,
        inverse_temperature=inverse_temperature,
        decoder=decoders.decoder,
        tile_side=tile_side,
        tile_margin=tile_margin,
        score_count=len(dataset.samples[0].external_scores),
        estimate=None if scribbled else estimate(held_out, marginals, decoders),
    )
    return Fitted(model, data, unaries, decoders.by_fold)
