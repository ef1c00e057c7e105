"""Train a mixture whose decoder finds objects."""

from dataclasses import replace

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.features.augmentation import ALL_CHANGES
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.training import fit_mixture
from labelfield.models.objects.decoder import ObjectDecoder
from labelfield.models.objects.fitting import ObjectSettings
from labelfield.models.objects.surroundings import with_surroundings

STEPS, QUICK_STEPS = (200, 1100), (100, 350)
"""As in `ObjectSettings`."""


def fit_objects(
    dataset: Dataset, settings: MixtureSettings, rng: np.random.Generator, quick: bool = False
) -> MixtureModel:
    """Train on labels that tell objects apart. The decoder of objects replaces that of the `settings`."""
    # The network needs its changes whether or not there are copies to validate them on.
    changes = None if settings.changes == ALL_CHANGES and settings.folds > 1 else ALL_CHANGES
    settings = replace(settings, decoder=ObjectSettings(QUICK_STEPS if quick else STEPS, changes))
    model = fit_mixture(with_surroundings(dataset.planes()), settings, rng)
    assert isinstance(model.decoder, ObjectDecoder)
    margin = min(max(model.tile_margin, model.decoder.network.margin), model.tile_side // 4)
    return replace(model, tile_margin=margin, min_object_sizes=model.decoder.min_sizes)
