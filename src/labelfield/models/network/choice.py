"""Whether cheap tokens tell the classes apart as well as the mixture's own.

They do where a class is a texture, as in most micrographs and aerial images. The things in a photograph are
known only to the backbone's last layers.
"""

import math

import numpy as np

from labelfield.features.tokens import Tokens
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.features.grid import GridExtractor, fit_components
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import count_labels_by_tile
from labelfield.models.mixture.survey import Survey
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.models.mixture.unary.samples import draft_miou, draw_samples

_TILE_TOKENS, _MOST_TOKENS = 32, 10_000
"""The trial is on tiles with this many of the full tokens along a side, and with about this many in all."""


def draft_loss(
    survey: Survey, size: float, full: Tokens, cheap: Tokens, settings: MixtureSettings, seed: int
) -> float:
    """The held-out mean IoU that the cheap tokens cost a draft classifier, on superpixels of this `size`."""
    tiles = count_labels_by_tile(survey.dataset, int(_TILE_TOKENS * full.pitch))
    costs = np.array([math.prod(patch.tile.window.shape) for patch in tiles.patches]) / full.pitch**2
    some = tiles.only(cover_classes(tiles.counts, costs, _MOST_TOKENS, np.random.default_rng(seed)))
    colours, fitted = fit_components(some.patches, survey.scaling, [full, cheap])

    def score(tokens: Tokens | None) -> float:
        extractor, rng = GridExtractor(colours, size, tokens), np.random.default_rng(seed)
        data = TrainingSet.choose(some, extractor, survey.scaling, settings.balance, settings.folds, rng)
        samples, _ = draw_samples(data, rng)
        return draft_miou(data, samples, samples.targets, settings.classifier_for(data), seed)

    return score(fitted[0]) - score(fitted[1])
