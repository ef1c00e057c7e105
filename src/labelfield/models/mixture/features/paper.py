"""The feature extractor of He et al.: histograms on normalised cuts, and boundaries between neighbours."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.features.histograms import count_codes, cumulative_shares, fit_bin_edges, quantise
from labelfield.features.quadrature import COLOUR, ORIENTED, SCALES, SURROUND, lab_colours, pixel_features
from labelfield.features.scaling import Scaling
from labelfield.features.textons import fit_textons, nearest_textons
from labelfield.learning.logistic import Logistic, fit_sparse_logistic
from labelfield.models.mixture.features.graph import SuperpixelGraph, Superpixels
from labelfield.models.mixture.statistics import LabelStatistics, Patch
from labelfield.regions.boundary import RADII, half_disc_gradients
from labelfield.regions.graph import adjacency
from labelfield.regions.links import Edges
from labelfield.regions.ncuts import CutSettings, normalised_cuts
from labelfield.regions.pooling import centroids, count_labels
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_BINS, _TEXTONS = 20, 20
_TILE_SIDE, _TILE_MARGIN = 640, 32
_SAMPLED_PATCHES, _SAMPLED_PIXELS = 30, 20_000


@stored_as("paper_settings")
@dataclass(frozen=True)
class PaperSettings:
    superpixels: int = 300
    cuts: CutSettings = CutSettings()  # noqa: RUF009
    filter_scales: tuple[float, ...] = SCALES
    surround: float = SURROUND
    disc_radii: tuple[int, ...] = RADII
    boundary_range: tuple[float, float] = (0.1, 0.9)
    """What the boundary classifier's probabilities are mapped onto (section 5.2)."""
    gate_reads_all_features: bool = False
    """Whether the gate reads the image's histograms of all features (section 3.4), or of colour alone."""

    def fit(self, statistics: LabelStatistics, scaling: Scaling, rng: np.random.Generator) -> PaperExtractor:
        patches = statistics.spread(_SAMPLED_PATCHES)
        look = partial(_sample_features, self, scaling, _SAMPLED_PIXELS // len(patches))
        samples = np.hstack(list(map_tasks(look, patches, "Choosing bins", portable=True)))
        codebook = Codebook(fit_bin_edges(samples, _BINS), fit_textons(samples[ORIENTED], _TEXTONS, rng))
        borders = partial(_labelled_borders, self, scaling, codebook, statistics.counts.shape[1])
        cues, crossings = zip(*map_tasks(borders, patches, "Learning boundaries", portable=True), strict=True)
        return PaperExtractor(self, codebook, _fit_boundary(np.vstack(cues), np.hstack(crossings)))

    def planes(self, pixels: np.ndarray, scaling: Scaling) -> np.ndarray:
        """(D, H, W): the features of pixels as they were read."""
        others = [band for band in range(pixels.shape[2]) if band not in scaling.rgb_bands]
        lab = lab_colours(scaling.rgb(pixels))
        return pixel_features(lab, scaling.apply(pixels)[..., others], self.filter_scales, self.surround)


@stored_as("codebook")
@dataclass(frozen=True)
class Codebook:
    """What turns pixel features into histogram bins."""

    bin_edges: np.ndarray
    textons: np.ndarray

    def measure(self, planes: np.ndarray, settings: PaperSettings) -> tuple[np.ndarray, np.ndarray, Edges]:
        """Superpixels, their histograms (N, D, bins), and half-disc gradients between them."""
        superpixels = normalised_cuts(np.dstack(list(planes[COLOUR])), settings.superpixels, settings.cuts)
        codes, graph = quantise(planes, self.bin_edges), adjacency(superpixels)
        textons = nearest_textons(planes[ORIENTED], self.textons)
        gradients = half_disc_gradients(
            np.concatenate([codes[COLOUR], textons[None]]), superpixels, graph, settings.disc_radii
        )
        histograms = count_codes(codes, superpixels, int(superpixels.max()) + 1, self.bin_edges.shape[1] + 1)
        return superpixels, histograms, Edges(graph.pairs, gradients.T)


@stored_as("paper_extractor")
@dataclass(frozen=True)
class PaperExtractor:
    settings: PaperSettings
    codebook: Codebook
    boundary: Logistic

    tile_side = _TILE_SIDE
    tile_margin = _TILE_MARGIN
    prescaled = 0

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        return self.settings.superpixels

    def dense_maps(
        self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False, with_tokens: bool = True
    ) -> None:
        """It has none: in the paper, labels follow the superpixels."""

    def apply(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> SuperpixelGraph:
        settings, (least, most) = self.settings, self.settings.boundary_range
        numbers, histograms, edges = self.codebook.measure(settings.planes(pixels, scaling), settings)
        boundary = (least + (most - least) * self.boundary.probabilities(edges.cues.T).T).astype(np.float32)
        neighbours = Edges(edges.pairs, np.log((1 - boundary) / boundary))
        superpixels = Superpixels(numbers, centroids(numbers, len(histograms))[0])
        whole = histograms.sum(axis=0)[slice(None) if settings.gate_reads_all_features else COLOUR]
        summary = np.sqrt(whole / numbers.size).ravel()
        return SuperpixelGraph(superpixels, cumulative_shares(histograms), summary, (neighbours,))


def _sample_features(settings: PaperSettings, scaling: Scaling, count: int, patch: Patch) -> np.ndarray:
    pixels = patch.read_pixels()
    planes, missing = settings.planes(pixels, scaling), patch.missing(pixels)
    measured = np.arange(planes[0].size) if missing is None or missing.all() else np.flatnonzero(~missing)
    return planes.reshape(len(planes), -1)[:, np.random.default_rng(0).choice(measured, count)]


def _labelled_borders(
    settings: PaperSettings, scaling: Scaling, codebook: Codebook, classes: int, patch: Patch
) -> tuple[np.ndarray, np.ndarray]:
    """The cues of the borders between labelled superpixels, and whether the label changes there."""
    pixels = patch.read_pixels()
    superpixels, histograms, (pairs, cues) = codebook.measure(settings.planes(pixels, scaling), settings)
    ends = count_labels(patch.read_mask(pixels), superpixels, len(histograms), classes)[pairs]
    known = ends.sum(axis=2).min(axis=1) > 0
    left, right = ends[known].argmax(axis=2).T
    return cues.T[known], left != right


def _fit_boundary(cues: np.ndarray, crossings: np.ndarray) -> Logistic:
    # One perfect example of each kind keeps the fit defined when the masks show no boundary, or nothing else.
    cues = np.vstack([cues, np.zeros(cues.shape[1]), np.ones(cues.shape[1])], dtype=np.float32)
    crossings = np.append(crossings, [False, True])
    return fit_sparse_logistic(cues, crossings[:, None], np.ones((1, len(cues)), bool), penalty=0)[0]
