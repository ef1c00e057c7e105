"""The mixture's CRF on outside scores alone, with fixed weights: it needs no labels and no training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes
from labelfield.features.scaling import Scaling
from labelfield.images.source import ArraySource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling, check_score_count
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
from labelfield.models.mixture.scene import Scene
from labelfield.regions.pooling import pool
from labelfield.runtime.records import stored_as

_LEAST_SHARE, _CLEAR_LEAD = 0.01, 0.25


@stored_as("refiner")
@dataclass(frozen=True)
class Refiner:
    """Labels any image from its scores. Intensities and colours are scaled by the window's own."""

    classes: Classes
    bands: int
    """How to read a file that has several readings, such as a grey JPEG."""
    score_count: int = 1
    strengths: tuple[float, float] = (1.0, 0.25)
    """The pull of a near and of a far edge between equal colours."""
    beta: float = -0.125
    """Eq. 6, on the window's own class shares. Being negative, it shields small classes from smoothing."""
    tile_side: int = 896
    tile_margin: int = 48

    labels_regions = labels_volumes = False
    reliability = None

    def prepare(self, sample: Sample, cache: bool = False) -> "RefiningLabeller":
        check_score_count(self.score_count, len(sample.external_scores))
        return RefiningLabeller(
            sample=sample,
            classes=self.classes,
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
            model=self,
        )

    def refine(self, sample: Sample, window: Window | None, probabilities: bool) -> Labelling:
        source = sample.image
        pixels, outside = source.read(window), [score.read(window) for score in sample.external_scores]
        measured, missing = source.measured(pixels, window), source.missing(pixels, window)
        scaling = Scaling.fit([ArraySource(measured[None], source.name)])
        colours = fit_colours(sample_colours(measured, scaling))
        describer = GridDescriber(colours, superpixel_size(source.shape[0] * source.shape[1], thickness=0))
        model = PixelModel(
            self.classes, scaling, describer, self.tile_side, None, crf=self._crf(), pixel_stage=PixelStage()
        )
        scene = describer.describe(pixels, scaling)
        log_prior = self._global_term(scene, outside, missing)
        return model.label_scene(scene, outside, log_prior, probabilities).without(missing)

    def _global_term(self, scene: Scene, outside: list[np.ndarray], missing: np.ndarray | None) -> np.ndarray:
        """(N, L). It fades where the scores are flat, for there it alone would choose: the rarest class."""
        pooled = np.mean([pool(found, scene.superpixels, len(scene.centres)) for found in outside], axis=0)
        voices = np.minimum(np.ptp(pooled, axis=1) / _CLEAR_LEAD, 1)
        if missing is not None:
            voices[scene.superpixels[missing]] = 0
        shares = voices @ pooled / max(voices.sum(), 1)
        return np.outer(voices, self.beta * np.log(shares + _LEAST_SHARE))

    def _crf(self) -> Crf:
        no_context = np.zeros((1, len(self.classes)), np.float32)
        attractions = tuple(map(colour_kernel, self.strengths))
        return Crf.untrained("mean_field", no_context, self.score_count, attractions)


@dataclass(frozen=True, kw_only=True)
class RefiningLabeller(Labeller):
    model: Refiner

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        return self.model.refine(self.sample, window, probabilities)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self._scaling.rgb(pixels)

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling.fit([self.sample.image])
