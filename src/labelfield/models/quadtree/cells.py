"""An image as a small square grid of feature vectors: a backbone's tokens, or pooled filters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.features.backbone import Backbone
from labelfield.features.cache import cached
from labelfield.features.filters import filter_bank
from labelfield.features.overview import overview
from labelfield.features.projection import Projection
from labelfield.features.resizing import resize
from labelfield.features.scaling import Scaling
from labelfield.images.source import ImageSource
from labelfield.models.mixture.grid import fit_colours
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

SIDE = 16
_LEAST_PIXELS = 224
_SAMPLED_IMAGES = 16


@stored_as("token_cells")
@dataclass(frozen=True)
class TokenCells:
    scaling: Scaling
    backbone: Backbone

    def describe(self, source: ImageSource, *, cache: bool) -> np.ndarray:
        """(SIDE², D) the last layer's tokens, row by row."""
        patch = self.backbone.patch
        side = patch * max(SIDE, -(-_LEAST_PIXELS // patch))
        rgb = overview(source, (side, side), self.scaling.rgb)

        def compute() -> list[np.ndarray]:
            return [_as_cells(self.backbone.feature_maps(rgb)[-1])]

        return (cached(f"cells of {self.backbone.recipe}", rgb, compute) if cache else compute())[0]


@stored_as("filter_cells")
@dataclass(frozen=True)
class FilterCells:
    scaling: Scaling
    colours: Projection

    def describe(self, source: ImageSource, *, cache: bool) -> np.ndarray:
        """(SIDE², D) colours and texture energies, row by row. They cost too little to be worth caching."""
        maps = filter_bank(self.colours(overview(source, (16 * SIDE, 16 * SIDE), self.scaling.apply)))
        energies = np.hstack([_as_cells(found) for found in maps.energies + maps.textures])
        return np.hstack([*map(_as_cells, maps.colours[::2] + maps.shapes[3:]), np.log(energies + 0.02)])


Cells = TokenCells | FilterCells


def fit_cells(features: str, sources: Sequence[ImageSource], scaling: Scaling) -> Cells:
    """`features` is "filters", "pretrained" or the path of a backbone."""
    if features != "filters":
        return TokenCells(scaling, Backbone.open(features))

    def some_pixels(source: ImageSource) -> np.ndarray:
        return overview(source, (64, 64), scaling.apply).reshape(64 * 64, -1)

    sampled = map_tasks(some_pixels, sources[:: -(-len(sources) // _SAMPLED_IMAGES)])
    return FilterCells(scaling, fit_colours(np.concatenate(list(sampled))))


def _as_cells(values: np.ndarray) -> np.ndarray:
    return resize(values, (SIDE, SIDE)).reshape(SIDE * SIDE, -1)
