"""The mixture's CRF on outside scores alone, with fixed weights: it needs no labels and no training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.data.classes import Classes
from labelfield.data.source import ArraySource, ImageSource
from labelfield.data.tiles import Window
from labelfield.features.scaling import Scaling
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.attraction import colour_kernel
from labelfield.models.mixture.crf import Crf
from labelfield.models.mixture.grid import (
    GridDescriber,
    fit_colours,
    sample_colours,
    superpixel_size,
)
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.pixels import PixelStage
from labelfield.runtime.records import stored_as

_LEAST_SHARE = np.float32(0.01)


@stored_as("refiner")
@dataclass(frozen=True)
class Refiner:
    """Labels any image from its scores. Intensities and colours are scaled by the window's own."""

    classes: Classes
    bands: int
    """How to read a file that has several readings, such as a grey JPEG."""
    score_count: int = 1
    strengths: tuple[float, float] = (1.0, 0.5)
    """The pull of a near and of a far edge between equal colours."""
    beta: float = -0.25
    """Eq. 6, on the window's own class shares. Being negative, it shields small classes from smoothing."""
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
        pixels, outside = source.read(window), [score.read(window) for score in scores]
        measured, missing = source.measured(pixels), source.missing(pixels)
        scaling = Scaling.fit([ArraySource(measured[None], source.name)])
        colours = fit_colours(sample_colours(measured, scaling))
        describer = GridDescriber(colours, superpixel_size(source.shape[0] * source.shape[1], thickness=0))
        counted = np.s_[::5, ::5] if missing is None else ~missing
        crf = self._crf(
            np.mean([found[counted] for found in outside], axis=0).reshape(-1, len(self.classes)).mean(axis=0)
        )
        model = PixelModel(
            self.classes, scaling, describer, self.tile_side, None, crf=crf, pixel_stage=PixelStage()
        )
        scene = describer.describe(pixels, scaling)
        return model.label_scene(scene, outside, None, probabilities).without(missing)

    def _crf(self, shares: np.ndarray) -> Crf:
        labels, count = len(shares), self.score_count
        return Crf(
            "mean_field",
            log_shares=np.log(shares[None] + _LEAST_SHARE),
            alpha=np.full((1, count), 1 / count, np.float32),
            beta=np.full(1, self.beta, np.float32),
            bias=np.zeros((1, labels), np.float32),
            theta=np.zeros((1, len(self.strengths), labels, labels), np.float32),
            attractions=tuple(map(colour_kernel, self.strengths)),
        )
