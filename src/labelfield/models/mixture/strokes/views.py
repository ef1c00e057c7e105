"""The features for strokes, in separate views of one scale each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelfield.features.filters import FilterMaps
from labelfield.features.resizing import resize
from labelfield.features.scaling import Scaling
from labelfield.features.tokens import Tokens
from labelfield.models.mixture.features.graph import DenseMaps, SuperpixelGraph
from labelfield.models.mixture.features.grid import GridExtractor
from labelfield.regions.pooling import sample
from labelfield.runtime.records import stored_as

FILTER_VIEWS = ("filters", "texture", "surroundings")
TOKEN_VIEWS = ("middle", "late", "last", "wide")
"""The one other view is "colour"."""

Rows = dict[str, np.ndarray]
"""For each view, the features (n, D) of the same n superpixels."""


@stored_as("stroke_extractor")
@dataclass(frozen=True)
class StrokeExtractor(GridExtractor):
    """Adds tokens that see more of the scene. Its descriptors are fine filters alone: tokens stay in maps."""

    wide_tokens: Tokens | None = None

    @property
    def prescaled(self) -> int:
        return 0

    def near(self, wanted: np.ndarray) -> StrokeExtractor:
        """A cheaper extractor, whose tokens hold only for superpixels that have `wanted` pixels (H, W)."""
        tokens, wide = (one and one.near(wanted) for one in (self.tokens, self.wide_tokens))
        return replace(self, tokens=tokens, wide_tokens=wide)

    def dense_maps(
        self, pixels: np.ndarray, scaling: Scaling, *, cache: bool = False, with_tokens: bool = True
    ) -> DenseMaps:
        maps = super().dense_maps(pixels, scaling, cache=cache, with_tokens=with_tokens)
        if self.wide_tokens is None:
            return maps._replace(views=self._filter_views(maps.filters))
        if not with_tokens:
            return maps
        # A user's backbone may have fewer than three maps.
        layers = [maps.tokens[max(back, -len(maps.tokens))] for back in (-3, -2, -1)]
        wide = self.wide_tokens.maps(scaling.rgb(pixels), cache=cache)[-1]
        return maps._replace(views=dict(zip(TOKEN_VIEWS, (*layers, wide), strict=True)))

    def _filter_views(self, filters: FilterMaps) -> dict[str, np.ndarray]:
        """The coarser filters, which stand in for tokens."""

        def joined(colours: list[np.ndarray], energies: list[np.ndarray]) -> np.ndarray:
            logs = [np.log(one + np.float32(self.design.energy_floor)) for one in energies]
            return np.dstack([resize(one, colours[0].shape[:2]) for one in colours + logs])

        return {
            "texture": joined(filters.colours[2:4], filters.energies[2:4] + filters.textures[0:3:2]),
            "surroundings": joined(filters.colours[4:6], filters.energies[4:5] + filters.textures[1:4:2]),
        }

    def _describe(
        self,
        maps: DenseMaps,
        centres: np.ndarray,
        colours: np.ndarray,
        shapes: np.ndarray,
        energies: np.ndarray,
    ) -> np.ndarray:
        """The two finest levels of the filters, less the gradients, whose signs mean little."""
        filters = maps.filters
        coarser = sample([filters.colours[1], np.ascontiguousarray(filters.shapes[1][..., 2:])], centres)
        return np.hstack([colours, shapes[:, 2:], coarser, energies[:, : 2 * filters.energies[0].shape[2]]])


class Views(NamedTuple):
    """An image's features, by the name of the view."""

    centres: np.ndarray
    """(N, 2): of the superpixels."""
    by_superpixel: Rows
    maps: dict[str, np.ndarray]
    """Each is (rows, columns, D), and spans the image."""

    @classmethod
    def of(cls, graph: SuperpixelGraph) -> Views:
        superpixels, maps = graph.superpixels, graph.maps
        assert maps is not None and maps.views is not None and superpixels.colours is not None
        return cls(
            superpixels.centres, {"colour": superpixels.colours, "filters": graph.descriptors}, maps.views
        )

    def rows(self, nodes: np.ndarray | slice) -> Rows:
        sampled = {name: sample([found], self.centres[nodes]) for name, found in self.maps.items()}
        return sampled | {name: found[nodes] for name, found in self.by_superpixel.items()}

    def scored(self, view: str, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(N, L): a function of one view. A map is coarser than the superpixels, so it is scored first."""
        if view == "all":
            return score(side_by_side(self.rows(slice(None))))
        if view in self.by_superpixel:
            return score(self.by_superpixel[view])
        rows, columns, width = self.maps[view].shape
        scores = score(self.maps[view].reshape(-1, width))
        return sample([scores.reshape(rows, columns, -1)], self.centres)


def side_by_side(rows: Rows) -> np.ndarray:
    """The view "all", which begins with the tokens, if any."""
    return np.hstack(list(rows.values()))
