"""The light mixture: cheap tokens and large superpixels, whose fine detail comes from one small U-Net.

It suits classes that are textures, as in most micrographs and aerial images. The things in a photograph are
known only to the backbone's last layers, at a close spacing.
"""

from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.features.augmentation import ALL_CHANGES
from labelfield.features.scaling import Scaling
from labelfield.features.tokens import Tokens
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.decoder.network import NetworkDecoder
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings, zoom_for
from labelfield.models.mixture.features.grid import GridExtractor, GridSettings, fit_components
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import LabelStatistics, count_labels_by_tile
from labelfield.models.mixture.survey import Survey
from labelfield.models.mixture.training import fit_surveyed
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.models.mixture.unary.samples import draft_miou, draw_samples

_MOST_CLASSES = 24
"""The detail rests on a network whose finest level has only 32 channels."""
_WINDOW, _MOST_UNCUT = 16, 400
"""Attention runs in windows of this many tokens a side. In smaller ones, the margins cost what is saved."""
_COPY_TOKENS = 11
"""The side of a copy. Crops leave their tokens unchanged, so the network gains from many small copies."""
_LEAST_HARM = 0.25
"""On large superpixels a thin class is scored by chance, which must not cost the network its augmentation."""
_TRIAL_SIDE, _TRIAL_TOKENS = 32, 15_000
"""The trial is on tiles with this many of the full tokens along a side, and with about this many in all."""
_TRIAL_SIZE = 1.5
"""Its superpixels are this many times as wide as the full mixture's."""


@dataclass(frozen=True)
class LightSettings:
    pitch: float
    """The fewest pixels from one token to the next."""
    layers: int
    """How many of the backbone's twelve are run."""
    widths: tuple[int, ...]
    """The components kept of every third layer."""
    size: float
    """The least side of a superpixel."""
    network: NetworkSettings
    most_loss: float
    """The held-out mean IoU that these tokens may cost a draft classifier."""

    def fit(self, dataset: Dataset, full: MixtureSettings, rng: np.random.Generator) -> MixtureModel:
        """The light mixture, unless validation finds that these labels need the `full` one."""
        survey, own_rng = Survey.of(dataset, full.rgb_bands), rng.spawn(1)[0]
        if light := self._lightened(survey, full, own_rng):
            model = fit_surveyed(survey, light, own_rng).model
            if isinstance(model.decoder, NetworkDecoder):
                return model
        return fit_surveyed(survey, full, rng).model

    def _lightened(
        self, survey: Survey, full: MixtureSettings, rng: np.random.Generator
    ) -> MixtureSettings | None:
        assert isinstance(full.extractor, GridSettings)
        statistics, grid = survey.statistics, replace(full.extractor, fast=False)
        if not self.network.suits(statistics) or len(survey.dataset.classes) > _MOST_CLASSES:
            return None
        size, tokens = grid.scales(statistics.typical_area, statistics.thickness)
        if tokens is None:
            return None
        cheap, seed = self._cheapened(tokens), int(rng.integers(2**32))
        if draft_loss(survey, _TRIAL_SIZE * size, tokens, cheap, full, seed) > self.most_loss:
            return None
        size = max(size, self.size)
        return replace(
            full,
            extractor=_Scales(size, cheap),
            unary=replace(full.unary, contexts=(min(full.unary.contexts),)),
            decoder=replace(self.network, zoom=min(zoom_for(tokens.pitch), 1)),
            changes=ALL_CHANGES,
            least_harm=_LEAST_HARM,
            copy_superpixels=round((_COPY_TOKENS * cheap.pitch / size) ** 2),
        )

    def _cheapened(self, tokens: Tokens) -> Tokens:
        """The tokens further apart and, unless the backbone is an ONNX file, shallower."""
        cheap = replace(tokens, pitch=max(tokens.pitch, self.pitch))
        if (backbone := tokens.backbone.shallower(self.layers)) is tokens.backbone:
            return cheap
        return replace(
            cheap, backbone=backbone, widths=self.widths, tile_side=_WINDOW, most_tokens=_MOST_UNCUT
        )


@dataclass(frozen=True)
class _Scales:
    """The settings of an extractor whose scales have been chosen."""

    size: float
    tokens: Tokens

    def fit(self, statistics: LabelStatistics, scaling: Scaling, rng: np.random.Generator) -> GridExtractor:
        colours, (tokens,) = fit_components(statistics.patches, scaling, [self.tokens])
        return GridExtractor(colours, self.size, tokens)


def draft_loss(
    survey: Survey, size: float, full: Tokens, cheap: Tokens, settings: MixtureSettings, seed: int
) -> float:
    """The held-out mean IoU that the cheap tokens cost a draft classifier, on superpixels of this `size`."""
    tiles = count_labels_by_tile(survey.dataset, int(_TRIAL_SIDE * full.pitch))
    costs = tiles.areas / full.pitch**2
    some = tiles.only(cover_classes(tiles.counts, costs, _TRIAL_TOKENS, np.random.default_rng(seed)))

    def score(tokens: Tokens) -> float:
        rng = np.random.default_rng(seed)
        extractor = _Scales(size, tokens).fit(some, survey.scaling, rng)
        data = TrainingSet.choose(some, extractor, survey.scaling, settings.balance, settings.folds, rng)
        samples, _ = draw_samples(data, rng)
        return draft_miou(data, samples, samples.targets, settings.classifier_for(data), seed)

    return score(full) - score(cheap)
