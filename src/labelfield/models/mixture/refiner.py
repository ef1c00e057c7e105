"""The mixture's CRF on external scores alone, with fixed weights: it needs no labels and no training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes
from labelfield.features.scaling import Scaling
from labelfield.images.source import ArraySource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling, check_score_count
from labelfield.models.mixture.crf.model import Crf
from labelfield.models.mixture.crf.potts import colour_kernel
from labelfield.models.mixture.decoder.blend import BlendDecoder
from labelfield.models.mixture.features.graph import Superpixels
from labelfield.models.mixture.features.grid import (
    GridExtractor,
    fit_colours,
    sample_colours,
    superpixel_size,
)
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.unary.model import UnaryModel
from labelfield.regions.pooling import pool
from labelfield.runtime.records import stored_as

_LEAST_FREQUENCY, _CLEAR_LEAD = 0.01, 0.25


@stored_as("refiner")
@dataclass(frozen=True)
class Refiner:
    """Labels any image from its scores. Intensities and colours are scaled by the window's own."""

    classes: Classes
    bands: int
    """How to read a file that has several readings, such as a grey JPEG."""
    score_count: int = 1
    strengths: tuple[float, float] = (1.0, 0.25)
    """The Potts weights of a near and of a far edge between equal colours."""
    beta: float = -0.125
    """Eq. 6, on the window's class frequencies. A negative one shields rare classes from smoothing."""
    tile_side: int = 896
    tile_margin: int = 48

    labels_regions = labels_volumes = False
    reliability = None

    def prepare(self, sample: Sample, cache: bool = False) -> RefiningLabeller:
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
        pixels, external_scores = (
            source.read(window),
            [score.read(window) for score in sample.external_scores],
        )
        measured, missing = source.measured(pixels, window), source.missing(pixels, window)
        scaling = Scaling.fit([ArraySource(measured[None], source.name)])
        colours = fit_colours(sample_colours(measured, scaling))
        extractor = GridExtractor(colours, superpixel_size(source.shape[0] * source.shape[1], thickness=0))
        no_context = np.zeros((1, len(self.classes)), np.float32)
        model = MixtureModel(
            classes=self.classes,
            scaling=scaling,
            extractor=extractor,
            unary=UnaryModel((), None, no_context),
            crf=Crf.untrained(
                "mean_field", no_context, self.score_count, tuple(map(colour_kernel, self.strengths))
            ),
            decoder=BlendDecoder(),
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
        )
        graph = extractor.apply(pixels, scaling)
        log_prior = self._global_term(graph.superpixels, external_scores, missing)
        return model.label_graph(graph, external_scores, log_prior, probabilities).without(missing)

    def _global_term(
        self, superpixels: Superpixels, scores: list[np.ndarray], missing: np.ndarray | None
    ) -> np.ndarray:
        """(N, L): eq. 6, weighted by how decisive each superpixel's scores are.

        At full weight, it would give the rarest class to every superpixel whose classes all score the same.
        """
        pooled = np.mean([pool(one, superpixels.numbers, len(superpixels.centres)) for one in scores], axis=0)
        weights = np.minimum(np.ptp(pooled, axis=1) / _CLEAR_LEAD, 1)
        if missing is not None:
            weights[superpixels.numbers[missing]] = 0
        frequencies = weights @ pooled / max(weights.sum(), 1)
        return np.outer(weights, self.beta * np.log(frequencies + _LEAST_FREQUENCY))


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
