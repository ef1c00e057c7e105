"""A trained mixture of CRFs, from pixels to labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes, Reliability
from labelfield.features.gaps import fill_gaps
from labelfield.features.scaling import Scaling
from labelfield.images.resampling import Resampled
from labelfield.images.source import ImageSource
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window
from labelfield.inference.softmax import tempered
from labelfield.models.labelling import Labeller, Labelling, check_score_count
from labelfield.models.mixture.crf.model import Crf, infer
from labelfield.models.mixture.decoder.base import Decoder, DecoderInput
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.features.graph import FeatureExtractor, SuperpixelGraph
from labelfield.models.mixture.novelty import Novelty
from labelfield.models.mixture.strokes.experts import ProductOfExperts
from labelfield.models.mixture.strokes.paint import Strokes, honour, log_prior_of_mask
from labelfield.models.mixture.unary.model import UnaryModel, pool_scores
from labelfield.models.mixture.volume.keys import Depth
from labelfield.models.mixture.volume.labeller import VolumeLabeller
from labelfield.models.objects.decoder import ObjectDecoder
from labelfield.models.rescaling import RescalingLabeller, rescaled
from labelfield.runtime.records import stored_as


@stored_as("mixture")
@dataclass(frozen=True, kw_only=True)
class MixtureModel:
    classes: Classes
    scaling: Scaling
    extractor: FeatureExtractor
    unary: UnaryModel | ProductOfExperts
    crf: Crf | None
    inverse_temperature: float = 1.0
    """The power that calibrates the marginals."""
    decoder: Decoder
    tile_side: int
    """Larger images are labelled in tiles with cores of this side."""
    tile_margin: int
    score_count: int = 0
    """How many external models' scores it takes."""
    min_object_sizes: tuple[int, ...] | None = None
    """For each class, the fewest pixels that make an object."""
    spacing: Spacing | None = None
    """The size of the pixels that it works on, if the training images stated one."""
    fills_gaps: bool = True
    """Whether the image is mirrored into its nodata before it is described."""
    novelty: Novelty | None = None
    estimate: Estimate | None = None
    strokes: Strokes | None = None
    """What was painted, if it learned from strokes."""
    depth: Depth | None = None
    """How it joins a volume's slices. None labels them one by one."""

    labels_regions = False

    @property
    def labels_volumes(self) -> bool:
        return self.depth is not None

    @property
    def reliability(self) -> Reliability | None:
        return self.estimate.reliability if self.estimate else None

    @property
    def finds_objects(self) -> bool:
        """Whether it learned to tell touching objects apart."""
        return isinstance(self.decoder, ObjectDecoder)

    @property
    def bands(self) -> int:
        return len(self.scaling.low)

    def prepare(self, sample: Sample, cache: bool = False, prior: ImageSource | None = None) -> Labeller:
        """As in `Model`. A `prior` holds class probabilities, as bands, that multiply the classifier's."""
        check_score_count(self.score_count, len(sample.external_scores))
        working = rescaled(sample, self.spacing)
        scaling = self.scaling.for_image(sample.image)
        if self.depth is not None and len(sample.image.grid) == 3:
            labeller: Labeller = VolumeLabeller.bind(self, self.depth, working, scaling, cache)
        else:
            labeller = MixtureLabeller(
                sample=working,
                classes=self.classes,
                tile_side=self.tile_side,
                tile_margin=self.tile_margin,
                model=self,
                scaling=scaling,
                min_object_sizes=self.min_object_sizes,
                finds_objects=self.finds_objects,
                cache=cache,
                prior=prior if prior is None or working is sample else Resampled(prior, working.image.grid),
            )
        return labeller if working is sample else RescalingLabeller.around(labeller, sample, self.spacing)

    def label_graph(
        self,
        graph: SuperpixelGraph,
        external_scores: Sequence[np.ndarray],
        log_prior: np.ndarray | None,
        probabilities: bool,
    ) -> Labelling:
        """Apply the stages that follow the extractor. `log_prior` (N, L) adds to the unaries."""
        field = self.unary.apply(graph, external_scores)
        marginals = tempered(infer(self.crf, field, log_prior), self.inverse_temperature)
        return self.decoder.apply(
            DecoderInput(graph.superpixels, marginals, graph.maps, external_scores), probabilities
        )


@dataclass(frozen=True, kw_only=True)
class MixtureLabeller(Labeller):
    model: MixtureModel
    scaling: Scaling
    """The model's, in this image's units."""
    cache: bool = False
    prior: ImageSource | None = None

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        model, source, log_prior = self.model, self.sample.image, None
        pixels = source.read(window)
        missing = source.missing(pixels, window)
        paint = model.strokes.mask(source, window) if model.strokes else None
        graph = model.extractor.apply(
            fill_gaps(pixels, missing) if model.fills_gaps else pixels, self.scaling, cache=self.cache
        )
        if self.prior is not None:
            log_prior = pool_scores(graph.superpixels, self.prior.read(window), model.unary.score_floor)
        elif paint is not None:
            log_prior = log_prior_of_mask(paint, graph.superpixels, len(self.classes))
        external_scores = [scores.read(window) for scores in self.sample.external_scores]
        labelling = model.label_graph(graph, external_scores, log_prior, probabilities)
        if paint is not None:
            honour(labelling, paint)
        novelty = model.novelty.apply(graph, missing) if model.novelty else None
        return replace(labelling, novelty=novelty).without(missing)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.scaling.rgb(pixels)
