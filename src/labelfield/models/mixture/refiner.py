"""The mixture's CRF on outside scores alone, with fixed weights: it needs no labels and no training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.data.classes import Classes
from labelfield.data.source import ImageSource
from labelfield.data.tiles import Window
from labelfield.features.scaling import Scaling
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.attraction import usual_kernels
from labelfield.models.mixture.crf import Crf
from labelfield.models.mixture.grid import (
    FILTER_CUES,
    GridDescriber,
    fit_colours,
    sample_colours,
    superpixel_size,
)
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.pixels import PixelStage
from labelfield.runtime.records import stored_as


@stored_as("refiner")
@dataclass(frozen=True)
class Refiner:
    """Labels any image from its scores. Intensities and colours are scaled by the image's own."""

    classes: Classes
    bands: int
    """How to read a file that has several readings, such as a grey JPEG."""
    score_count: int = 1
    strength: float = 1.0
    """Of the edges, against their usual strength."""
    pixel_weight: float = 0.3
    tile_side: int = 896
    tile_margin: int = 48

    def check(self, source: ImageSource) -> None:
        """Every image fits."""

    def label(
        self,
        source: ImageSource,
        window: Window | None = None,
        *,
        scores: Sequence[ImageSource] = (),
        probabilities: bool = False,
    ) -> Labelling:
        scaling, pixels = Scaling.fit([source]), source.read(window)
        colours = fit_colours(sample_colours(pixels, scaling, source.missing(pixels)))
        describer = GridDescriber(colours, superpixel_size(source.shape[0] * source.shape[1], thickness=0))
        labels, count = len(self.classes), len(scores)
        crf = Crf(
            "mean_field",
            log_shares=np.zeros((1, labels), np.float32),
            alpha=np.full((1, count), 1 / count, np.float32),
            beta=np.zeros(1, np.float32),
            bias=np.zeros((1, labels), np.float32),
            theta=np.zeros((1, 2, labels, labels), np.float32),
            attractions=(usual_kernels(np.zeros(FILTER_CUES, np.float32), self.strength),) * 2,
        )
        stage = PixelStage(outside_weight=self.pixel_weight)
        model = PixelModel(self.classes, scaling, describer, self.tile_side, None, count, crf, stage)
        return model.label(source, window, scores=scores, probabilities=probabilities)
