"""The default feature extractor: filters and tokens on small SLIC superpixels, linked near and far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from labelfield.features.backbone import Backbone
from labelfield.features.filters import filter_bank
from labelfield.features.projection import Projection
from labelfield.features.resizing import resize, resize_labels
from labelfield.features.scaling import Scaling
from labelfield.features.tokens import Tokens
from labelfield.models.mixture.features.graph import DenseMaps, SuperpixelGraph, Superpixels
from labelfield.models.mixture.statistics import LabelStatistics, Patch
from labelfield.regions.links import NEIGHBOURS, RINGS, Offsets, link
from labelfield.regions.pooling import centroids, pool, sample
from labelfield.regions.slic import grid_shape, slic
from labelfield.runtime.records import stored_as
from labelfield.runtime.simd import LANES, padded
from labelfield.runtime.tasks import map_tasks

_TILE_NODES, _MARGIN_NODES, _LARGEST_TILE = 256, 12, 2048
_FAST_SIZE, _FAST_PITCH = 1.4, 1.5
_MOST_COLOURS = 16
_SAMPLED_PATCHES, _SAMPLED_TOKENS, _SAMPLED_COLOURS = 16, 4000, 4096


@stored_as("grid_design")
@dataclass(frozen=True)
class GridDesign:
    """The fixed numbers that give descriptors and edge cues their meaning."""

    working_size: float = 6
    """Where superpixels would be larger than this, the image is shrunk instead."""
    pyramid_levels: int = 5
    slic_blur: float = 0.6
    slic_compactness: float = 0.3
    slic_rounds: int = 3
    energy_floor: float = 0.02
    context_width: int = 32
    """How many of the tokens' leading components, blurred by `context_blur`, describe the surroundings."""
    context_blur: float = 2
    edge_offsets: tuple[Offsets, ...] = (NEIGHBOURS, RINGS)
    edge_token_width: int = 24
    """How many of the tokens' leading components, divided by `edge_token_scale`, are an edge cue."""
    edge_token_scale: float = 6
    edge_texture_columns: tuple[int, ...] = (0, 1, 4, 5, 6, 7, 10, 11, 30, 31, 32, 33, 34, 35, 40, 41)
    """The energies that, divided by `edge_texture_scale`, are an edge cue: mostly the finest two levels'."""
    edge_texture_scale: float = 4
    summary_step: int = 7
    """The gate reads the mean descriptor of one superpixel in this many."""


@stored_as("grid_extractor")
@dataclass(frozen=True)
class GridExtractor:
    colours: Projection
    size: float
    """The side of a superpixel, in the image's pixels."""
    tokens: Tokens | None = None
    design: GridDesign = GridDesign()

    @property
    def tile_side(self) -> int:
        return tiling(self.size)[0]

    @property
    def tile_margin(self) -> int:
        return tiling(self.size)[1]

    @property
    def prescaled(self) -> int:
        return self.tokens.width if self.tokens else 0

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        return math.prod(grid_shape(shape, self.size))

    def dense_maps(
        self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False, with_tokens: bool = True
    ) -> DenseMaps:
        scaled = scaling.apply(pixels)
        colours = self.colours(scaled)
        working = colours if self._shrink == 1 else resize(colours, grid_shape(colours.shape, self._shrink))
        tokens = self.tokens.maps(scaling.rgb(pixels), cache=cache) if self.tokens and with_tokens else []
        return DenseMaps(scaled, colours, filter_bank(working, self.design.pyramid_levels), tokens)

    def apply(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> SuperpixelGraph:
        design, maps = self.design, self.dense_maps(pixels, scaling, cache=cache)
        filters, tokens, size = maps.filters, maps.tokens, self.size / self._shrink
        smooth = cv2.GaussianBlur(np.ascontiguousarray(filters.colours[0][..., :3]), (3, 3), design.slic_blur)
        grid = grid_shape(smooth.shape, size)
        numbers = slic(smooth, size, design.slic_compactness, design.slic_rounds)
        centres = _centres(numbers, grid)

        own_colours, own_shapes, own_energies = (
            pool(levels[0], numbers, len(centres))
            for levels in (filters.colours, filters.shapes, filters.energies)
        )
        energies = np.hstack([own_energies, sample(filters.energies[1:] + filters.textures, centres)])
        np.log(energies + np.float32(design.energy_floor), out=energies)
        descriptors = self._describe(maps, centres, own_colours, own_shapes, energies)

        leading = [layer[..., : design.edge_token_width] / design.edge_token_scale for layer in tokens[::-2]]
        embeddings = [
            own_colours[:, :LANES],
            sample([filters.colours[2]], centres)[:, :LANES],
            energies[:, design.edge_texture_columns] / design.edge_texture_scale,
            *(sample([layer], centres) for layer in leading),
        ]
        edges = tuple(link(grid, offsets, list(map(padded, embeddings))) for offsets in design.edge_offsets)
        if self._shrink > 1:
            numbers = resize_labels(numbers, pixels.shape[:2])
        summary = descriptors[:: design.summary_step].mean(axis=0)
        return SuperpixelGraph(
            Superpixels(numbers, centres, grid, own_colours), descriptors, summary, edges, maps
        )

    def _describe(
        self,
        maps: DenseMaps,
        centres: np.ndarray,
        colours: np.ndarray,
        shapes: np.ndarray,
        energies: np.ndarray,
    ) -> np.ndarray:
        """The descriptors, given each superpixel's own colours and shapes, and its energies at all scales."""
        width, blur, filters = self.design.context_width, self.design.context_blur, maps.filters
        surroundings = [cv2.GaussianBlur(layer[..., :width], (0, 0), blur) for layer in maps.tokens[-2:]]
        coarse = maps.tokens + surroundings + filters.colours[1:] + filters.shapes[1:]
        return sample(coarse, centres, beside=np.hstack([colours, shapes, energies]))

    @property
    def _shrink(self) -> float:
        return max(self.size / self.design.working_size, 1)


@dataclass(frozen=True)
class GridSettings:
    features: str = "pretrained"
    """One of "pretrained", "filters" or the path of a backbone."""
    fast: bool = False

    def fit(self, statistics: LabelStatistics, scaling: Scaling, rng: np.random.Generator) -> GridExtractor:
        size, tokens = self.scales(statistics.typical_area, statistics.thickness)
        colours, (tokens,) = fit_components(statistics.patches, scaling, [tokens])
        return GridExtractor(colours, size, tokens)

    def scales(self, area: float, thickness: float) -> tuple[float, Tokens | None]:
        """The superpixels' size and the tokens, not yet reduced, for such images and shapes."""
        size, pitch = superpixel_size(area, thickness), token_pitch(area, thickness)
        if self.fast:
            size, pitch = size * _FAST_SIZE, pitch * _FAST_PITCH
        return size, None if self.features == "filters" else Tokens(Backbone.open(self.features), pitch)


def fit_components(
    patches: Sequence[Patch], scaling: Scaling, tokens: Sequence[Tokens | None]
) -> tuple[Projection, list[Tokens | None]]:
    """The principal colours of some of the patches, and each of the `tokens` with its own components."""
    patches = patches[:: -(-len(patches) // _SAMPLED_PATCHES)]
    look = partial(_sample_patch, scaling, tokens, _SAMPLED_TOKENS // len(patches))
    colours, *layers = zip(*map_tasks(look, patches, "Choosing scales", portable=True), strict=True)
    fitted = [one and one.fitted(samples) for one, samples in zip(tokens, layers, strict=True)]
    return fit_colours(np.concatenate(colours)), fitted


def tiling(size: float) -> tuple[int, int]:
    """The side of a tile's core and its margin, for superpixels of this `size`."""
    return min(round(_TILE_NODES * size), _LARGEST_TILE), min(round(_MARGIN_NODES * size), _LARGEST_TILE // 8)


def superpixel_size(area: float, thickness: float) -> float:
    """Small enough for shapes of this `thickness`, and for thousands to fit in an image of this `area`."""
    return max(min(max(thickness / 3, 4), (area / 2500) ** 0.5), 1.5)


def token_pitch(area: float, thickness: float) -> float:
    """Pixels to a token: two tokens across a typical shape, where that is affordable.

    An image gets at least 450 tokens. It gets more than 1,000 only where they lie 9 or more pixels apart.
    """
    finest, coarsest = min((area / 1000) ** 0.5, 9), (area / 450) ** 0.5
    return min(max(0.55 * thickness, finest), coarsest)


def fit_colours(samples: np.ndarray) -> Projection:
    """The principal colours of some scaled pixels (n, bands)."""
    return Projection.fit(samples, min(max(samples.shape[1], 3), _MOST_COLOURS))


def sample_colours(rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """A few thousand of some pixels (n, bands), scaled."""
    return scaling.apply(rows[None, :: -(-len(rows) // _SAMPLED_COLOURS) | 1])[0]


def _sample_patch(scaling: Scaling, tokens: Sequence[Tokens | None], count: int, patch: Patch) -> list[Any]:
    """Some colours, and then a sample of each of the `tokens`."""
    pixels = patch.read_pixels()
    measured = patch.sample.image.measured(pixels, patch.tile.window)
    colours = sample_colours(measured if len(measured) else pixels[0], scaling)
    return [colours, *(one.sample(scaling.rgb(pixels), count) if one else [] for one in tokens)]


def _centres(superpixels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    centres, areas = centroids(superpixels, math.prod(grid))
    empty = np.flatnonzero(areas == 0)
    centres[empty] = (np.column_stack(np.divmod(empty, grid[1])) + 0.5) / grid
    return centres
