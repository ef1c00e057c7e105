"""What a feature extractor makes of an image, and the interface of all extractors."""

from typing import NamedTuple, Protocol

import numpy as np

from labelfield.features.filters import FilterMaps
from labelfield.features.scaling import Scaling
from labelfield.models.mixture.statistics import LabelStatistics
from labelfield.regions.links import Edges


class DenseMaps(NamedTuple):
    """Float32 maps (rows, columns, width) that each span the image, for a decoder to read."""

    pixels: np.ndarray
    """(H, W, bands): the pixels, scaled to about 0 to 1."""
    colours: np.ndarray
    """(H, W, C): their principal components."""
    filters: FilterMaps
    tokens: list[np.ndarray]
    """The backbone's reduced tokens, from shallow to deep. Empty without a backbone."""
    views: dict[str, np.ndarray] | None = None
    """Maps by name, for a unary that reads each by itself."""


class Superpixels(NamedTuple):
    numbers: np.ndarray
    """(H, W) integers: each pixel's superpixel, from 0 to N - 1."""
    centres: np.ndarray
    """(N, 2) float32: down and across, as fractions of the sides."""
    grid: tuple[int, int] | None = None
    """The rows and columns that they form, if they are numbered along a grid."""
    colours: np.ndarray | None = None
    """(N, C): their mean principal colours, if they form a grid."""

    def at_centres(self, values: np.ndarray) -> np.ndarray:
        """(N,): the `values` (H, W) under their centres."""
        return values[*(self.centres * self.numbers.shape).astype(np.intp).T]


class SuperpixelGraph(NamedTuple):
    superpixels: Superpixels
    descriptors: np.ndarray
    """(N, D) float32: the input of the classifiers."""
    summary: np.ndarray
    """(G,) float32: the input of the gate."""
    edges: tuple[Edges, ...]
    maps: DenseMaps | None = None


class FeatureExtractor(Protocol):
    """Turns pixels into a graph. It is saved with the model."""

    @property
    def tile_side(self) -> int:
        """The side, in pixels, of the largest core to take at once."""

    @property
    def tile_margin(self) -> int: ...

    @property
    def prescaled(self) -> int:
        """How many of the first descriptors come at the scale that the classifier should see."""

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        """About how many superpixels an image of this shape gets."""

    def apply(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> SuperpixelGraph:
        """The graph of (H, W, bands) pixels as they were read. With `cache`, tokens are kept on disk."""

    def dense_maps(
        self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False, with_tokens: bool = True
    ) -> DenseMaps | None:
        """The graph's `maps` alone, which cost less."""


class ExtractorSettings(Protocol):
    def fit(
        self, statistics: LabelStatistics, scaling: Scaling, rng: np.random.Generator
    ) -> FeatureExtractor:
        """Choose scales, bins and components from the training data."""
