"""The default way to describe an image: filters and tokens on small SLIC superpixels, linked near and far."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from labelfield.features.backbone import Backbone
from labelfield.features.filters import filter_bank
from labelfield.features.projection import Projection
from labelfield.features.resizing import resize
from labelfield.features.scaling import Scaling
from labelfield.features.tokens import Tokens
from labelfield.models.mixture.detail import Detail
from labelfield.models.mixture.scene import Scene
from labelfield.models.mixture.survey import Patch, Survey
from labelfield.regions.links import NEIGHBOURS, RINGS, link
from labelfield.regions.pooling import centroids, pool, sample
from labelfield.regions.slic import grid_shape, slic
from labelfield.runtime.records import stored_as
from labelfield.runtime.simd import LANES, padded
from labelfield.runtime.tasks import map_tasks

_WORKING_SIZE = 6
"""Where superpixels would be larger than this, the image is shrunk instead."""
_COMPACTNESS = 0.3
_TILE_NODES, _MARGIN_NODES, _LARGEST_TILE = 224, 12, 2048
_FAST_SIZE, _FAST_PITCH = 1.4, 1.5
_MOST_COLOURS = 16
_SAMPLED_PATCHES, _SAMPLED_TOKENS, _SAMPLED_COLOURS = 16, 4000, 4096
_ENERGY_FLOOR = np.float32(0.02)
_CONTEXT_WIDTH, _LINK_WIDTH = 32, 24
"""How many of the tokens' leading components describe a superpixel's surroundings, and weigh its links."""
_TEXTURE_COLUMNS = [0, 1, 4, 5, 6, 7, 10, 11, 30, 31, 32, 33, 34, 35, 40, 41]
"""The energies that weigh links: most of the two finest levels', and the finest texture."""


@stored_as("grid_describer")
@dataclass(frozen=True)
class GridDescriber:
    colours: Projection
    size: float
    """The side of a superpixel, in the image's pixels."""
    tokens: Tokens | None = None

    @property
    def tile_side(self) -> int:
        return min(round(_TILE_NODES * self.size), _LARGEST_TILE)

    @property
    def tile_margin(self) -> int:
        return min(round(_MARGIN_NODES * self.size), _LARGEST_TILE // 8)

    @property
    def prescaled(self) -> int:
        return self.tokens.width if self.tokens else 0

    def superpixel_count(self, shape: tuple[int, ...]) -> float:
        return math.prod(grid_shape(shape, self.size))

    def describe(self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False) -> Scene:
        colours = self.colours(scaling.apply(pixels))
        shrink = max(self.size / _WORKING_SIZE, 1)
        working = colours if shrink == 1 else resize(colours, grid_shape(colours.shape, shrink))
        maps = filter_bank(working)
        smooth = cv2.GaussianBlur(np.ascontiguousarray(working[..., :3]), (3, 3), 0.6)
        grid = grid_shape(working.shape, self.size / shrink)
        superpixels, count = slic(smooth, self.size / shrink, _COMPACTNESS), math.prod(grid)
        centres = _centres(superpixels, grid)

        own_colours, own_shapes, own_energies = (
            pool(finest[0], superpixels, count) for finest in (maps.colours, maps.shapes, maps.energies)
        )
        energies = np.hstack([own_energies, sample(maps.energies[1:] + maps.textures, centres)])
        np.log(energies + _ENERGY_FLOOR, out=energies)
        layers = self.tokens.maps(scaling.rgb(pixels), cache=cache) if self.tokens else []
        surroundings = [cv2.GaussianBlur(layer[..., :_CONTEXT_WIDTH], (0, 0), 2) for layer in layers[-2:]]
        coarse = sample(layers + surroundings + maps.colours[1:] + maps.shapes[1:], centres)
        descriptors = np.hstack([coarse, own_colours, own_shapes, energies])

        embeddings = [
            own_colours[:, :LANES],
            sample([maps.colours[2]], centres)[:, :LANES],
            energies[:, _TEXTURE_COLUMNS] / 4,
            *(sample([layer[..., :_LINK_WIDTH] / 6], centres) for layer in layers[::-2]),
        ]
        edges = tuple(link(grid, offsets, list(map(padded, embeddings))) for offsets in (NEIGHBOURS, RINGS))
        if shrink > 1:
            superpixels = np.asarray(
                cv2.resize(superpixels, colours.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            )
        detail = Detail(colours, grid, centres, own_colours, maps)
        return Scene(superpixels, centres, descriptors, descriptors[::7].mean(axis=0), edges, detail)


@dataclass(frozen=True)
class GridSettings:
    features: str = "pretrained"
    """One of "pretrained", "filters" or the path of a backbone."""
    fast: bool = False

    def fit(self, survey: Survey, scaling: Scaling, rng: np.random.Generator) -> GridDescriber:
        area, thickness = survey.typical_area, survey.thickness
        size, pitch = superpixel_size(area, thickness), token_pitch(area, thickness)
        if self.fast:
            size, pitch = size * _FAST_SIZE, pitch * _FAST_PITCH
        tokens = None if self.features == "filters" else Tokens(Backbone.open(self.features), pitch)
        patches = survey.spread(_SAMPLED_PATCHES)
        look = partial(_sample_patch, scaling, tokens, _SAMPLED_TOKENS // len(patches))
        colours, layers = zip(*map_tasks(look, patches, "Choosing scales", portable=True), strict=True)
        return GridDescriber(fit_colours(np.concatenate(colours)), size, tokens and tokens.fitted(layers))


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


def _sample_patch(
    scaling: Scaling, tokens: Tokens | None, count: int, patch: Patch
) -> tuple[np.ndarray, list[np.ndarray]]:
    pixels = patch.read_pixels()
    measured = patch.sample.image.measured(pixels, patch.tile.window)
    colours = sample_colours(measured if len(measured) else pixels[0], scaling)
    return colours, tokens.sample(scaling.rgb(pixels), count) if tokens else []


def _centres(superpixels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    centres, areas = centroids(superpixels, math.prod(grid))
    empty = np.flatnonzero(areas == 0)
    centres[empty] = (np.column_stack(np.divmod(empty, grid[1])) + 0.5) / grid
    return centres
