"""Train a network to label pixels alone, where validation shows that it can."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import ALL_CHANGES
from labelfield.features.projection import Projection
from labelfield.features.tokens import Tokens
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.copies import drop_harmful_changes, with_copies
from labelfield.models.mixture.decoder.crops import Cropper, TrainingImage
from labelfield.models.mixture.decoder.network import PixelNetwork
from labelfield.models.mixture.decoder.network_fitting import (
    handicap,
    read_images,
    split_in_halves,
    zoom_for,
)
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.features.appearance import Appearance
from labelfield.models.mixture.features.grid import GridExtractor, GridSettings, fit_components, token_pitch
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.novelty import Novelty, Seen
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.survey import Survey
from labelfield.models.mixture.training import fit_surveyed
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.models.mixture.unary.samples import draw_samples
from labelfield.models.network.choice import draft_loss
from labelfield.models.network.model import NetworkModel
from labelfield.models.network.settings import AloneSettings
from labelfield.runtime.tasks import map_tasks

_LARGEST_TILE, _MOST_VALUES = 2048, 2**25
"""With many classes or bands, a tile is smaller, so that it holds no more than this many values."""
_DRAFT_SIZE = 1.5
"""The drafts' superpixels are this many times as wide as the mixture's."""
_COPY_SUPERPIXELS = 1024
"""Tokens are not augmented with the crops, so the network gains from many small copies."""


def fit_network_or_mixture(
    dataset: Dataset, settings: MixtureSettings, rng: np.random.Generator, alone: AloneSettings
) -> NetworkModel | MixtureModel:
    """A network alone if the labels are enough for it, and it labels as well; otherwise the mixture."""
    survey = Survey.of(dataset, settings.rgb_bands)
    return _fit_network(survey, settings, alone, rng.spawn(1)[0]) or fit_surveyed(survey, settings, rng).model


def _fit_network(
    survey: Survey, settings: MixtureSettings, alone: AloneSettings, rng: np.random.Generator
) -> NetworkModel | None:
    training, count = alone.network, len(survey.dataset.classes)
    extractor = _cheap_extractor(survey, settings, alone, rng) if training.suits(survey.statistics) else None
    if extractor is None or extractor.tokens is None:
        return None
    data = TrainingSet.choose(
        survey.statistics, extractor, survey.scaling, settings.balance, settings.folds, rng
    )
    data, classifier = with_copies(data, ALL_CHANGES, rng, _COPY_SUPERPIXELS), settings.classifier_for(data)
    data, _, draft_miou = drop_harmful_changes(data, draw_samples(data, rng)[0], classifier, rng)

    zoom = min(zoom_for(token_pitch(survey.statistics.typical_area, survey.statistics.thickness)), 1)
    jobs, images, folds = read_images(data, zoom, rng)
    cropper = Cropper(training.untrained(data, zoom, rng), data.changes)
    halves = split_in_halves(images, folds, count)
    training.train(cropper, halves, training.steps[0], rng)
    originals = [number for number, job in enumerate(jobs) if job.copy is None]
    tables = map_tasks(partial(_confusion, cropper.network, images, halves), originals)
    stems = (jobs[number].patch.sample.stem for number in originals)
    estimate = Estimate.of(zip(stems, tables, strict=True))
    if estimate is None or Agreement(estimate.final).miou + handicap(data) < draft_miou:
        return None

    network = cropper.network.member(0)
    training.train(replace(cropper, network=network), [images], training.steps[1], rng)
    tile_side = min(_LARGEST_TILE, math.isqrt(_MOST_VALUES // max(count, len(network.mean))))
    return NetworkModel(
        classes=survey.dataset.classes,
        scaling=survey.scaling,
        tile_side=tile_side,
        tile_margin=min(network.margin, tile_side // 8),
        min_object_sizes=survey.min_object_sizes(),
        spacing=survey.spacing,
        novelty=Novelty.fit(data, rng, partial(_appearance, extractor.tokens, extractor.colours)),
        estimate=estimate,
        tokens=extractor.tokens,
        network=network,
        colours=extractor.colours,
    )


def _cheap_extractor(
    survey: Survey, settings: MixtureSettings, alone: AloneSettings, rng: np.random.Generator
) -> GridExtractor | None:
    """Cheap tokens, on superpixels for the drafts; None if the classes need more than those show."""
    assert isinstance(settings.extractor, GridSettings)
    statistics, usual = survey.statistics, replace(settings.extractor, fast=False)
    size, full = usual.scales(statistics.typical_area, statistics.thickness)
    assert full is not None
    size, cheap = _DRAFT_SIZE * size, alone.cheapened(full)
    if draft_loss(survey, size, full, cheap, settings, int(rng.integers(2**32))) > alone.most_loss:
        return None
    colours, (tokens,) = fit_components(statistics.patches, survey.scaling, [cheap])
    return GridExtractor(colours, size, tokens)


def _confusion(
    network: PixelNetwork,
    images: Sequence[TrainingImage],
    halves: Sequence[Sequence[TrainingImage]],
    number: int,
) -> np.ndarray:
    """Of an image's pixels, each labelled by the member that did not learn from it."""
    image, count = images[number], network.members[0].output_count
    table = np.zeros((count, count), np.int64)
    for member, half in enumerate(halves):
        unseen = np.where(half[number].mask == UNLABELLED, image.mask, UNLABELLED)
        if np.any(unseen != UNLABELLED):
            scores = replace(network.member(member), zoom=1)(image.pixels, image.tokens)
            table += confusion(unseen, Labelling.of_scores(scores).labels, count)
    return table


def _appearance(tokens: Tokens, colours: Projection, reader: PatchReader, job: PatchJob) -> Seen:
    found = reader.read_pixels(job)
    scaled, maps = found.scaling.apply(found.pixels), tokens.maps(found.scaling.rgb(found.pixels), cache=True)
    return Appearance.of_pixels(scaled, colours, maps, found.missing), found.folds
