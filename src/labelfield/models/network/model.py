"""A trained network, from pixels to labels."""

from dataclasses import dataclass

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.features.gaps import fill_gaps
from labelfield.features.projection import Projection
from labelfield.features.scaling import Scaling
from labelfield.features.tokens import Tokens
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling, check_score_count
from labelfield.models.mixture.decoder.network import PixelNetwork
from labelfield.models.mixture.features.appearance import Appearance
from labelfield.models.pixel_model import PixelModel
from labelfield.models.rescaling import RescalingLabeller, rescaled
from labelfield.runtime.records import stored_as


@stored_as("network_model")
@dataclass(frozen=True, kw_only=True)
class NetworkModel(PixelModel):
    """A U-Net that reads the pixels and coarse tokens. It has no superpixels, classifier or CRF."""

    tokens: Tokens
    network: PixelNetwork
    colours: Projection
    """The principal colours, in which novelty is measured."""

    score_count = 0
    labels_volumes = finds_objects = False

    def prepare(self, sample: Sample, cache: bool = False) -> Labeller:
        check_score_count(self.score_count, len(sample.external_scores))
        working = rescaled(sample, self.spacing)
        labeller = NetworkLabeller(
            sample=working,
            classes=self.classes,
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
            min_object_sizes=self.min_object_sizes,
            model=self,
            scaling=self.scaling.for_image(sample.image),
            cache=cache,
        )
        return labeller if working is sample else RescalingLabeller.around(labeller, sample, self.spacing)


@dataclass(frozen=True, kw_only=True)
class NetworkLabeller(Labeller):
    model: NetworkModel
    scaling: Scaling
    """The model's, in this image's units."""
    cache: bool = False

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        model, source = self.model, self.sample.image
        pixels = source.read(window)
        missing = source.missing(pixels, window)
        pixels = fill_gaps(pixels, missing)
        scaled, tokens = self.scaling.apply(pixels), model.tokens.maps(self.rgb(pixels), cache=self.cache)
        novelty = None
        if model.novelty:
            novelty = model.novelty.apply(Appearance.of_pixels(scaled, model.colours, tokens, missing))
        return Labelling.of_scores(model.network(scaled, tokens), probabilities, novelty).without(missing)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.scaling.rgb(pixels)
