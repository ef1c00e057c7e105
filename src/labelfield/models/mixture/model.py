"""A trained mixture of CRFs, from pixels to labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes
from labelfield.features.scaling import Scaling
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.inference.softmax import softmax
from labelfield.models.labelling import Labeller, Labelling, check_score_count
from labelfield.models.mixture.crf import Crf, Field
from labelfield.models.mixture.local import Local
from labelfield.models.mixture.pixels import PixelStage
from labelfield.models.mixture.scene import Describer, Scene
from labelfield.regions.pooling import pool
from labelfield.runtime.records import stored_as

_LEAST_PROBABILITY = np.float32(1e-3)


@stored_as("pixel_model")
@dataclass(frozen=True)
class PixelModel:
    classes: Classes
    scaling: Scaling
    describer: Describer
    tile_side: int
    """Larger images are labelled in tiles with cores of this side."""
    local: Local | None
    """None if the outside scores are the only ones."""
    score_count: int = 0
    """How many outside models' scores it takes."""
    crf: Crf | None = None
    pixel_stage: PixelStage | None = None
    sharpness: float = 1.0
    """The power that calibrates the marginals."""
    estimate: "Estimate | None" = None

    labels_regions = labels_volumes = False
    reliability = None

    @property
    def bands(self) -> int:
        return len(self.scaling.low)

    @property
    def tile_margin(self) -> int:
        return min(self.describer.tile_margin, self.tile_side // 8)

    def prepare(self, sample: Sample, cache: bool = False) -> "MixtureLabeller":
        check_score_count(self.score_count, len(sample.external_scores))
        self.scaling.check(sample.image)
        return MixtureLabeller(
            sample=sample,
            classes=self.classes,
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
            model=self,
            cache=cache,
        )

    def label_scene(
        self, scene: Scene, outside: Sequence[np.ndarray], log_prior: np.ndarray | None, probabilities: bool
    ) -> Labelling:
        field = make_field(scene, outside, self.local)
        if self.crf is not None:
            marginals = self.crf.marginals(field, log_prior)
        else:
            marginals = field.local_marginals()
            marginals = marginals if log_prior is None else softmax(np.log(marginals) + log_prior)
        marginals = sharpened(marginals, self.sharpness)

        if self.pixel_stage is not None and scene.detail is not None:
            return self.pixel_stage.label(marginals, scene.detail, outside, probabilities)
        labels = marginals.argmax(axis=1).astype(np.uint8).take(scene.superpixels)
        return Labelling(labels, marginals.take(scene.superpixels, axis=0) if probabilities else None)


@dataclass(frozen=True, kw_only=True)
class MixtureLabeller(Labeller):
    model: PixelModel
    cache: bool = False
    prior: ImageSource | None = None
    """Class probabilities, as bands, that multiply the classifier's."""

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        """Label a window by maximum posterior marginals (eq. 8)."""
        model, source = self.model, self.sample.image
        pixels, outside = source.read(window), [score.read(window) for score in self.sample.external_scores]
        scene = model.describer.describe(pixels, model.scaling, cache=self.cache)
        log_prior = None if self.prior is None else pool_scores(scene, self.prior.read(window))
        return model.label_scene(scene, outside, log_prior, probabilities).without(
            source.missing(pixels, window)
        )

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.model.scaling.rgb(pixels)


@stored_as("estimate")
@dataclass(frozen=True)
class Estimate:
    """Confusion matrices (truth, prediction) on training pixels that the classifier had not seen."""

    local: np.ndarray
    structured: np.ndarray


def sharpened(marginals: np.ndarray, power: float) -> np.ndarray:
    return softmax(np.float32(power) * np.log(marginals + np.float32(1e-20)))


def pool_scores(scene: Scene, probabilities: np.ndarray) -> np.ndarray:
    """The log (N, L) of each superpixel's mean of some (H, W, L) probabilities."""
    return np.log(pool(probabilities, scene.superpixels, len(scene.centres)) + _LEAST_PROBABILITY)


def classifier_inputs(
    scene: Scene, log_outside: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """What the local classifier reads, and the outside scores that it learns to correct, if any."""
    if not log_outside:
        return scene.descriptors, None
    return np.hstack([scene.descriptors, *log_outside]), np.mean(log_outside, axis=0)


def make_field(scene: Scene, outside: Sequence[np.ndarray], local: Local | None) -> Field:
    """The CRF's view of a scene: the local classifier's scores, then each outside model's."""
    log_outside = [pool_scores(scene, probabilities) for probabilities in outside]
    if local is None:
        return Field(np.ones(1, np.float32), np.stack(log_outside)[None], scene.edges)
    log_local = local.log_proba(*classifier_inputs(scene, log_outside))
    log_scores = np.stack(np.broadcast_arrays(log_local, *log_outside), axis=1)
    return Field(local.contexts(scene.summary, log_local), log_scores, scene.edges)
