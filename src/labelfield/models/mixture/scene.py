"""An image as the mixture sees it, and the interface of whatever describes images that way."""

from typing import NamedTuple, Protocol

import numpy as np

from labelfield.features.scaling import Scaling
from labelfield.models.mixture.detail import Detail
from labelfield.models.mixture.survey import Survey
from labelfield.regions.links import Edges


class Scene(NamedTuple):
    superpixels: np.ndarray
    """(H, W) int32: each pixel's superpixel, from 0 to N - 1."""
    centres: np.ndarray
    """(N, 2) float32: down and across, as shares of the sides."""
    descriptors: np.ndarray
    """(N, D) float32: the input of the local classifiers."""
    summary: np.ndarray
    """(G,) float32: the input of the gate."""
    edges: tuple[Edges, ...]
    detail: Detail | None = None
    """What places boundaries between pixels. Without it they follow the superpixels."""


class Describer(Protocol):
    """Turns pixels into a scene. It is saved with the model."""

    @property
    def tile_side(self) -> int:
        """The side, in pixels, of the largest core to describe at once."""

    @property
    def tile_margin(self) -> int: ...

    @property
    def prescaled(self) -> int:
        """How many of the first descriptors come at the scale that the classifier should see."""

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        """About how many superpixels an image of this shape gets."""

    def describe(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> Scene:
        """Describe (H, W, bands) pixels as they were read. With `cache`, costly features are kept on disk."""


class DescriberSettings(Protocol):
    def fit(self, survey: Survey, scaling: Scaling, rng: np.random.Generator) -> Describer:
        """Choose scales, bins and components from the training data."""
