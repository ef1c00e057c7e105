"""What a pixel needs in order to choose between the superpixels around it."""

from typing import NamedTuple

import numpy as np

from labelfield.models.mixture.decoder.base import DecoderInput
from labelfield.regions.pooling import sample
from labelfield.runtime.compiled import kernel

_AROUND = 9


class PixelGuide(NamedTuple):
    nodes: np.ndarray
    """(n, 9) int32: the superpixels of the grid cells around each pixel."""
    guided: np.ndarray
    """(n, 9): their weights, by nearness in colour and place."""
    smooth: np.ndarray
    """(n, 9): their weights, by nearness in place alone."""
    appearance: np.ndarray
    """(n, F): the finest filters at the pixel."""


def guide_pixels(
    given: DecoderInput, rows: np.ndarray, columns: np.ndarray, place_decay: float, colour_decay: float
) -> PixelGuide:
    """The guide for some pixels of an image whose superpixels form a grid."""
    maps, superpixels = given.maps, given.superpixels
    assert maps is not None and superpixels.grid is not None and superpixels.colours is not None
    places = ((np.column_stack([rows, columns]) + 0.5) / maps.colours.shape[:2]).astype(np.float32)
    own, filters = maps.colours[rows, columns], maps.filters
    near, wide, shapes = (
        sample(levels, places) for levels in (filters.colours[1:2], filters.colours[2:3], filters.shapes[:2])
    )
    decays = np.array([place_decay, colour_decay], np.float32)
    weights = _weigh_nodes(places, own, *superpixels.grid, superpixels.centres, superpixels.colours, decays)
    # Contrasts only: from absolute colours, the correction would learn the training images by heart.
    return PixelGuide(*weights, np.hstack([own - wide, near - wide, shapes]))


@kernel
def blend(marginals: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean (n, L) of the marginals of each pixel's `nodes`."""
    blended = np.zeros((len(nodes), marginals.shape[1]), np.float32)
    for n in range(len(nodes)):
        for near in range(nodes.shape[1]):
            node, weight = np.uint32(nodes[n, near]), weights[n, near]
            for k in range(marginals.shape[1]):
                blended[n, k] += weight * marginals[node, k]
    return blended


@kernel
def _weigh_nodes(
    places: np.ndarray,
    colours: np.ndarray,
    rows: int,
    columns: int,
    centres: np.ndarray,
    node_colours: np.ndarray,
    decays: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    nodes = np.empty((len(places), _AROUND), np.int32)
    guided, smooth = np.empty(nodes.shape, np.float32), np.empty(nodes.shape, np.float32)
    one, place_decay, colour_decay = np.float32(1), decays[0], decays[1]
    for n in range(len(places)):
        row, column = int(places[n, 0] * rows), int(places[n, 1] * columns)
        guided_sum = smooth_sum = np.float32(0)
        for near in range(_AROUND):
            y, x = min(max(row + near // 3 - 1, 0), rows - 1), min(max(column + near % 3 - 1, 0), columns - 1)
            node = np.uint32(y * columns + x)
            down, across = places[n, 0] - centres[node, 0], places[n, 1] - centres[node, 1]
            apart = (down * np.float32(rows)) ** 2 + (across * np.float32(columns)) ** 2
            unlike = np.float32(0)
            for band in range(3):
                unlike += (colours[n, band] - node_colours[node, band]) ** 2
            # A rational bell, which needs no exp and never underflows.
            by_place, by_colour = (
                (one / (one + place_decay * apart)) ** 4,
                (one / (one + colour_decay * unlike)) ** 2,
            )
            nodes[n, near], smooth[n, near], guided[n, near] = node, by_place, by_place * by_colour
            smooth_sum += by_place
            guided_sum += by_place * by_colour
        for near in range(_AROUND):
            smooth[n, near] *= one / smooth_sum
            guided[n, near] *= one / guided_sum
    return nodes, guided, smooth
