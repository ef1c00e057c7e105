"""An image as a small square grid of feature vectors: a backbone's tokens, or pooled filters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelfield.features.backbone import Backbone
from labelfield.features.cache import cached
from labelfield.features.filters import filter_bank
from labelfield.features.overview import overview
from labelfield.features.projection import Projection
from labelfield.features.resizing import resize
from labelfield.features.scaling import Scaling
from labelfield.images.source import ImageSource
from labelfield.models.mixture.features.grid import fit_colours
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

SIDE = 16
_SAMPLED_IMAGES = 16


@stored_as("token_cells")
@dataclass(frozen=True)
class TokenCells:
    scaling: Scaling
    backbone: Backbone
    side: int = SIDE
    least_pixels: int = 224
    """The backbone's input has at least this side."""

    def describe(self, source: ImageSource, *, cache: bool) -> np.ndarray:
        """(side², D) the last layer's tokens, row by row."""
        patch = self.backbone.patch
        side = patch * max(self.side, -(-self.least_pixels // patch))
        rgb = overview(source, (side, side), self.scaling.rgb)

        def compute() -> list[np.ndarray]:
            return [_as_cells(self.backbone.feature_maps(rgb)[-1], self.side)]

        return (
            cached(f"{self.side} cells of {self.backbone.cache_key}", rgb, compute) if cache else compute()
        )[0]


@stored_as("filter_cells")
@dataclass(frozen=True)
class FilterCells:
    scaling: Scaling
    colours: Projection
    side: int = SIDE
    cell_pixels: int = 16
    pyramid_levels: int = 5
    energy_floor: float = 0.02

    def describe(self, source: ImageSource, *, cache: bool) -> np.ndarray:
        """(side², D) colours and texture energies, row by row. They cost too little to be worth caching."""
        shape, as_cells = (self.side * self.cell_pixels,) * 2, partial(_as_cells, side=self.side)
        maps = filter_bank(self.colours(overview(source, shape, self.scaling.apply)), self.pyramid_levels)
        energies = np.hstack(list(map(as_cells, maps.energies + maps.textures)))
        return np.hstack(
            [*map(as_cells, maps.colours[::2] + maps.shapes[3:]), np.log(energies + self.energy_floor)]
        )


Cells = TokenCells | FilterCells


def fit_cells(features: str, sources: Sequence[ImageSource], scaling: Scaling) -> Cells:
    """`features` is "filters", "pretrained" or the path of a backbone."""
    if features != "filters":
        return TokenCells(scaling, Backbone.open(features))

    def some_pixels(source: ImageSource) -> np.ndarray:
        return overview(source, (64, 64), scaling.apply).reshape(64 * 64, -1)

    sampled = map_tasks(some_pixels, sources[:: -(-len(sources) // _SAMPLED_IMAGES)])
    return FilterCells(scaling, fit_colours(np.concatenate(list(sampled))))


def _as_cells(values: np.ndarray, side: int) -> np.ndarray:
    return resize(values, (side, side)).reshape(side * side, -1)
