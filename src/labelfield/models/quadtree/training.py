"""Train a quadtree model: first-order classifiers, then the tree's weights, then outlines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.quadtree.external_scores import POOLINGS
from labelfield.models.quadtree.field import unlearned_field
from labelfield.models.quadtree.first_order import (
    Learner,
    Scorer,
    choose_images,
    score_regions,
    split_folds,
    strangers,
)
from labelfield.models.quadtree.hierarchy import BACKGROUND, Hierarchy
from labelfield.models.quadtree.loss import classes_present
from labelfield.models.quadtree.model import QuadtreeModel
from labelfield.models.quadtree.outlines import fit_outliner
from labelfield.models.quadtree.weights import Scored, WeightSettings, learn_weights
from labelfield.regions.quadtree import Quadtree
from labelfield.runtime.tasks import map_tasks

_FOLDS = 3
_MOST_SCORES = 16_000_000
"""The weights are learned on as many images as have this many first-order scores."""


@dataclass(frozen=True)
class QuadtreeSettings:
    tree: Quadtree
    hierarchy: Hierarchy
    scaling: Scaling
    learners: Sequence[Learner]
    logarithmic: bool
    weights: WeightSettings
    outlines: MixtureSettings | None
    """Of the superpixel model."""


def fit_quadtree_model(
    data: Dataset, validation: Dataset | None, settings: QuadtreeSettings, rng: np.random.Generator
) -> QuadtreeModel:
    score_count = len(data.samples[0].external_scores)
    subsets = split_folds(data, _FOLDS, rng)
    by_learner = [learner.fit(data, settings.tree, subsets, rng) for learner in settings.learners]
    by_subset = [tuple(scorers[index] for scorers in by_learner) for index in range(len(subsets))]
    scorers = by_subset[0]

    count = sum(len(scorer.names) for scorer in scorers) + len(POOLINGS) * score_count
    field = unlearned_field(settings.tree, settings.hierarchy, count, logarithmic=settings.logarithmic)
    limit = max(_MOST_SCORES // (len(settings.tree) * count * len(settings.hierarchy)), _FOLDS)
    # On the classifiers' own training images, the weights would learn to trust them too much.
    scored = _score(data, [by_subset[index] for index in strangers(subsets)], settings.tree, limit, rng)
    checked = (
        _score(validation, [scorers] * len(validation), settings.tree, limit, rng) if validation else None
    )
    field, history = learn_weights(field, scored, checked, settings.weights, rng)

    classes = mask_classes(data.classes)
    outliner = fit_outliner(data, classes, settings.outlines, rng) if settings.outlines else None
    return QuadtreeModel(classes, settings.scaling, scorers, score_count, field, history, outliner)


def mask_classes(box_classes: Classes) -> Classes:
    colours = box_classes.colours and ((0, 0, 0), *box_classes.colours)
    return Classes((BACKGROUND, *box_classes.names), colours)


def _score(
    data: Dataset, scorers: Sequence[Sequence[Scorer]], tree: Quadtree, limit: int, rng: np.random.Generator
) -> Scored:
    """Score at most `limit` of the images, each by its own `scorers`."""

    def score(index: int) -> tuple[np.ndarray, np.ndarray]:
        sample = data.samples[index]
        found = score_regions(scorers[index], sample, tree)
        if found.shape[2] != len(data.classes):
            raise InputError(f"the classifiers score {found.shape[2]} classes, not {len(data.classes)}")
        return found, classes_present(tree.rectangles(sample.image.shape), sample.boxes, len(data.classes))

    results = map_tasks(score, list(choose_images(data, limit, rng)), "Scoring regions")
    return Scored(*map(np.stack, zip(*results, strict=True)))
