"""The way He et al. describe an image: histograms on normalised cuts, and boundaries between neighbours."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.features.histograms import count_codes, cumulative_shares, fit_bin_edges, quantise
from labelfield.features.quadrature import COLOUR, ORIENTED, lab_colours, pixel_features
from labelfield.features.scaling import Scaling
from labelfield.features.textons import fit_textons, nearest_textons
from labelfield.learning.logistic import Logistic, fit_sparse_logistic
from labelfield.models.mixture.scene import Scene
from labelfield.models.mixture.survey import Patch, Survey
from labelfield.regions.boundary import half_disc_gradients
from labelfield.regions.graph import adjacency
from labelfield.regions.links import Edges
from labelfield.regions.ncuts import normalised_cuts
from labelfield.regions.pooling import centroids, count_labels
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_BINS, _TEXTONS = 20, 20
_TILE_SIDE, _TILE_MARGIN = 640, 32
_SAMPLED_PATCHES, _SAMPLED_PIXELS = 30, 20_000
_LEAST_BOUNDARY, _MOST_BOUNDARY = 0.1, 0.9


@stored_as("codebook")
@dataclass(frozen=True)
class Codebook:
    """What turns pixel features into histogram bins."""

    bin_edges: np.ndarray
    textons: np.ndarray

    def measure(self, planes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, Edges]:
        """About `count` superpixels, their histograms (N, D, bins), and half-disc gradients between them."""
        superpixels = normalised_cuts(np.dstack(list(planes[COLOUR])), count)
        codes, graph = quantise(planes, self.bin_edges), adjacency(superpixels)
        textons = nearest_textons(planes[ORIENTED], self.textons)
        gradients = half_disc_gradients(np.concatenate([codes[COLOUR], textons[None]]), superpixels, graph)
        histograms = count_codes(codes, superpixels, int(superpixels.max()) + 1, _BINS)
        return superpixels, histograms, Edges(graph.pairs, gradients.T)


@stored_as("paper_describer")
@dataclass(frozen=True)
class PaperDescriber:
    superpixels: int
    codebook: Codebook
    boundary: Logistic

    tile_side = _TILE_SIDE
    tile_margin = _TILE_MARGIN

    @property
    def prescaled(self) -> int:
        return 0

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        return self.superpixels

    def describe(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> Scene:
        superpixels, histograms, edges = self.codebook.measure(features_of(pixels, scaling), self.superpixels)
        raw = self.boundary.probabilities(edges.cues.T).T
        boundary = (_LEAST_BOUNDARY + (_MOST_BOUNDARY - _LEAST_BOUNDARY) * raw).astype(np.float32)
        neighbours = Edges(edges.pairs, np.log((1 - boundary) / boundary))
        centres, _ = centroids(superpixels, len(histograms))
        whole = histograms.sum(axis=0)
        summary = np.sqrt(whole[COLOUR] / superpixels.size).ravel()
        return Scene(superpixels, centres, cumulative_shares(histograms), summary, (neighbours,))


@dataclass(frozen=True)
class PaperSettings:
    superpixels: int = 300

    def fit(self, survey: Survey, scaling: Scaling, rng: np.random.Generator) -> PaperDescriber:
        patches = survey.spread(_SAMPLED_PATCHES)
        look = partial(_sample_features, scaling, _SAMPLED_PIXELS // len(patches))
        samples = np.hstack(list(map_tasks(look, patches, "Choosing bins", portable=True)))
        codebook = Codebook(fit_bin_edges(samples, _BINS), fit_textons(samples[ORIENTED], _TEXTONS, rng))
        borders = partial(_labelled_borders, scaling, codebook, self.superpixels, survey.counts.shape[1])
        cues, crossings = zip(*map_tasks(borders, patches, "Learning boundaries", portable=True), strict=True)
        return PaperDescriber(
            self.superpixels, codebook, _fit_boundary(np.vstack(cues), np.hstack(crossings))
        )


def features_of(pixels: np.ndarray, scaling: Scaling) -> np.ndarray:
    """The feature planes of pixels as they were read."""
    others = [band for band in range(pixels.shape[2]) if band not in scaling.rgb_bands]
    return pixel_features(lab_colours(scaling.rgb(pixels)), scaling.apply(pixels)[..., others])


def _sample_features(scaling: Scaling, count: int, patch: Patch) -> np.ndarray:
    pixels = patch.read_pixels()
    planes, missing = features_of(pixels, scaling), patch.missing(pixels)
    measured = np.arange(planes[0].size) if missing is None or missing.all() else np.flatnonzero(~missing)
    return planes.reshape(len(planes), -1)[:, np.random.default_rng(0).choice(measured, count)]


def _labelled_borders(
    scaling: Scaling, codebook: Codebook, count: int, classes: int, patch: Patch
) -> tuple[np.ndarray, np.ndarray]:
    """The cues of the borders between labelled superpixels, and whether the label changes there."""
    pixels = patch.read_pixels()
    superpixels, histograms, (pairs, cues) = codebook.measure(features_of(pixels, scaling), count)
    ends = count_labels(patch.read_mask(pixels), superpixels, len(histograms), classes)[pairs]
    known = ends.sum(axis=2).min(axis=1) > 0
    left, right = ends[known].argmax(axis=2).T
    return cues.T[known], left != right


def _fit_boundary(cues: np.ndarray, crossings: np.ndarray) -> Logistic:
    # One perfect example of each kind keeps the fit defined when the masks show no boundary, or nothing else.
    cues = np.vstack([cues, np.zeros(cues.shape[1]), np.ones(cues.shape[1])], dtype=np.float32)
    crossings = np.append(crossings, [False, True])
    return fit_sparse_logistic(cues, crossings[:, None], np.ones((1, len(cues)), bool), penalty=0)[0]
