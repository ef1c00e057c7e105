"""A backbone's tokens at the working scale, reduced to their principal components."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from labelfield.features.backbone import Backbone
from labelfield.features.projection import Projection
from labelfield.features.resizing import resize
from labelfield.images.tiles import Tile, Window, cut_tiles
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_REACH = 3
"""In tokens: from a pixel to the centre of its superpixel, and on to the tokens interpolated there."""


@stored_as("tokens")
@dataclass(frozen=True)
class Tokens:
    backbone: Backbone
    pitch: float
    """The image's pixels to a token, along a side."""
    projections: tuple[Projection, ...] = ()
    widths: tuple[int, ...] = (48, 64, 128, 128)
    """The components kept of the last few maps. Early layers place edges, and late ones know objects."""
    input_pitch: int = 14
    """The backbone's input is scaled so that a token's pitch becomes this many pixels."""
    most_tokens: int = 1100
    """Attention costs the square of the token count, so a larger grid is cut into tiles of `tile_side`."""
    tile_side: int = 28
    tile_margin: int = 1
    fades: bool = True
    """Whether one tile fades into the next across their margins. A plain cut shows as a straight outline."""

    def fitted(self, samples: Sequence[Sequence[np.ndarray]]) -> Tokens:
        """These tokens with components fitted to what `sample` gave for some images."""
        layers = [np.concatenate(layer) for layer in zip(*samples, strict=True)]
        widths = zip(layers, self.widths[-len(layers) :], strict=True)
        return replace(self, projections=tuple(map_tasks(lambda pair: _components(*pair), list(widths))))

    @property
    def width(self) -> int:
        """The number of components in all the maps together."""
        return sum(len(projection.offset) for projection in self.projections)

    def sample(self, rgb: np.ndarray, count: int) -> list[np.ndarray]:
        """Up to `count` unreduced tokens from each layer."""
        layers = [found.reshape(-1, found.shape[2]) for found in self.maps(rgb, cache=True)]
        return [layer[np.random.default_rng(0).permutation(len(layer))[:count]] for layer in layers]

    def maps(self, rgb: np.ndarray, *, cache: bool) -> list[np.ndarray]:
        """A map (rows, columns, width) that spans the image, for each layer from shallow to deep."""
        patch = self.backbone.patch
        rows, columns = (
            max(1, round(side / self.pitch * self.input_pitch / patch)) for side in rgb.shape[:2]
        )
        method = cv2.INTER_AREA if self.pitch > 1.5 * self.input_pitch else cv2.INTER_CUBIC
        scaled = cv2.resize(rgb, (columns * patch, rows * patch), interpolation=method)
        tiles = self._tiles(rows, columns)
        maps: list[np.ndarray] = []
        for tile, layers in zip(tiles, map_tasks(partial(self._tile, scaled, cache), tiles), strict=True):
            maps = maps or [np.zeros((rows, columns, layer.shape[2]), np.float32) for layer in layers]
            weights = self._weights(tile)
            for whole_map, layer in zip(maps, layers, strict=True):
                whole_map[tile.window.slices] += weights * layer
        return maps

    def near(self, wanted: np.ndarray) -> Tokens:
        """These tokens, for an image where only the `wanted` pixels (H, W) and their superpixels are read."""
        return _TokensNear(**vars(self), wanted=wanted) if wanted.any() else self

    def _tiles(self, rows: int, columns: int) -> list[Tile]:
        zoom = self.input_pitch / self.backbone.patch
        whole = rows * columns <= self.most_tokens * zoom**2
        side = max(rows, columns) if whole else round(self.tile_side * zoom)
        return cut_tiles((rows, columns), side, self.tile_margin)

    def _weights(self, tile: Tile) -> np.ndarray:
        """(rows, columns, 1): a tile's say in each token of its window. The tiles' says sum to one."""
        ramps = []
        for length, core in zip(tile.window.shape, tile.core_in_window, strict=True):
            places = np.arange(length) + 0.5
            depths = np.full(length, np.inf)
            if core.start > 0:
                depths = places - core.start
            if core.stop < length:
                depths = np.minimum(depths, core.stop - places)
            ramps.append(np.clip(0.5 + depths / (2 * self.tile_margin if self.fades else 1), 0, 1))
        return np.outer(*ramps).astype(np.float32)[..., None]

    def _tile(self, scaled: np.ndarray, cache: bool, tile: Tile) -> list[np.ndarray]:
        top, left, bottom, right = (edge * self.backbone.patch for edge in tile.window)
        layers = self.backbone.feature_maps(scaled[top:bottom, left:right], cache=cache)[-len(self.widths) :]
        if self.projections:
            layers = [project(layer) for project, layer in zip(self.projections, layers, strict=True)]
        # A user's backbone may give maps at several strides.
        return [resize(layer, tile.window.shape) for layer in layers]


@dataclass(frozen=True, kw_only=True)
class _TokensNear(Tokens):
    """The backbone skips the tiles that lie far from every wanted pixel, whose tokens stay zero."""

    wanted: np.ndarray

    def _tiles(self, rows: int, columns: int) -> list[Tile]:
        cells = np.zeros((rows, columns), bool)
        cells[*(np.argwhere(self.wanted) * cells.shape // self.wanted.shape).T] = True
        reach, grid = math.ceil(_REACH * self.input_pitch / self.backbone.patch), Window.whole(cells.shape)
        tiles = super()._tiles(rows, columns)
        return [tile for tile in tiles if cells[tile.window.grown(reach).overlap(grid).slices].any()]


def _components(tokens: np.ndarray, width: int) -> Projection:
    """Principal components, scaled to a mean square of one."""
    projection = Projection.fit(tokens, width)
    spread = np.float32(max(projection(tokens[None]).std(), 1e-2))
    return Projection(projection.matrix / spread, projection.offset / spread)
