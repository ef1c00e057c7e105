"""The network decoder in a volume. It reads slabs: planes that have their neighbours as further bands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.features.resizing import resize
from labelfield.models.labelling import Labelling
from labelfield.models.mixture.decoder.base import Decoder, DecoderInput
from labelfield.models.mixture.decoder.network import NetworkDecoder, PixelNetwork
from labelfield.models.mixture.features.graph import DenseMaps
from labelfield.models.mixture.volume.geometry import are_cubes
from labelfield.models.mixture.volume.interpolation import add_interpolated, between, lattice, widened
from labelfield.models.mixture.volume.keys import Slices
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

LEAST_DEPTH = 16
"""Planes that cut fewer slices than this show a network too little."""


class Block(NamedTuple):
    """Some slices in memory, with the tokens of their key slices. Its axis 0 runs from slice to slice."""

    slices: Slices
    wanted: range
    held: range
    """The slices of `pixels`, which go beyond the `wanted` ones."""
    pixels: np.ndarray
    keys: list[int]
    tokens: np.ndarray
    """(keys, rows, columns, width) float16."""

    @classmethod
    def read(cls, slices: Slices, wanted: range, spare: int, tokens: dict[int, np.ndarray]) -> Block:
        held = widened(wanted, spare, slices.indices)
        pixels = np.stack([slices.read(index)[0] for index in held])
        return cls(slices, wanted, held, pixels, list(tokens), np.stack(list(tokens.values())))

    def slab(self, axis: int, index: int, offsets: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The scaled pixels (H, W, offsets x bands) and the tokens of the plane at `index` along an axis."""
        if axis == 0:
            planes, tokens = self.pixels, between(self.tokens, self._among_keys(index))
            index -= self.held.start
        else:
            start, count = self.wanted.start, len(self.wanted)
            planes = np.moveaxis(self.pixels[start - self.held.start :][:count], axis, 0)
            layers = np.moveaxis(self.tokens, axis, 0)
            rows = start - 0.5 + (np.arange(len(self.keys)) + 0.5) * count / len(self.keys)
            tokens = between(layers, (index + 0.5) * len(layers) / len(planes) - 0.5)
            tokens = between(tokens, self._among_keys(rows))
        places = np.add(index, offsets).clip(0, len(planes) - 1)
        scaled = self.slices.scaling.apply
        return np.dstack([scaled(np.ascontiguousarray(planes[place])) for place in places]), tokens

    def _among_keys(self, indices: np.ndarray | int) -> np.ndarray:
        return np.asarray(np.interp(indices, self.keys, np.arange(len(self.keys))))


@stored_as("slab_decoder")
@dataclass(frozen=True)
class SlabDecoder:
    """A weighted geometric mean of a network's probabilities and those that `base` gives the key slices."""

    base: Decoder
    network: PixelNetwork
    weight: float
    reaches: tuple[float, ...]
    """How far the neighbours lie on either side of a plane, in pixels."""
    plane_distance: float
    """Each member of the network reads planes up to this far apart. The members take turns."""
    all_axes: bool = False
    """Whether it reads the planes across all three axes, where the voxels are cubes."""

    reads_tokens = True

    def apply(self, given: DecoderInput, probabilities: bool) -> Labelling:
        """Label an image that has no neighbours, which stands in for them."""
        assert given.maps is not None
        maps = given.maps._replace(pixels=np.tile(given.maps.pixels, 2 * len(self.reaches) + 1))
        return NetworkDecoder(self.base, self.network, self.weight).apply(
            given._replace(maps=maps), probabilities
        )

    @property
    def cell(self) -> float:
        """The side, in the image's pixels, of the cells at which the network reads tokens."""
        return self.network.members[0].cell / self.network.zoom

    def coarsened(self, tokens: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The tokens of a plane of this `shape`, no finer than the network reads them."""
        cells = (math.ceil(side / self.cell) for side in shape)
        return resize(tokens, tuple(map(min, cells, tokens.shape[:2], strict=True)))

    def packed(self, maps: DenseMaps | None) -> np.ndarray:
        """A key slice's tokens, as a `Block` keeps them."""
        assert maps is not None
        return self.coarsened(np.dstack(maps.tokens), maps.pixels.shape[:2]).astype(np.float16)

    def offsets(self, distance: float) -> list[int]:
        """Those of a slab's planes, where slices lie this far apart."""
        after = [round(reach / distance) for reach in self.reaches]
        return [*(-offset for offset in after[::-1]), 0, *after]

    def spare(self, distance: float) -> int:
        """How many slices it reads beyond those that it labels."""
        return self.offsets(distance)[-1] + self.stride(distance) - 1

    def axes(self, distance: float, depth: int) -> tuple[int, ...]:
        """The axes of a block of this `depth` across which it reads planes."""
        return (0, 1, 2) if self.all_axes and are_cubes(distance) and depth >= LEAST_DEPTH else (0,)

    def add_scores(self, out: np.ndarray, block: Block, axis: int, share: float) -> None:
        """Add a `share` of the network's scores along one axis to those (D, H, W, L) of the wanted slices."""
        distance, members = block.slices.distance if axis == 0 else 1, self.network.members
        wanted, limits = (block.wanted, block.held) if axis == 0 else (range(out.shape[axis]),) * 2
        stride, offsets = self.stride(distance), self.offsets(distance)

        def scores(network: PixelNetwork, index: int) -> np.ndarray:
            pixels, tokens = block.slab(axis, index, offsets)
            return network(pixels, [tokens]) * np.float32(share / len(members))

        for number, member in enumerate(members):
            indices = lattice(wanted, limits, stride, number * stride // len(members))
            found = map_tasks(partial(scores, replace(self.network, members=(member,))), indices)
            add_interpolated(np.moveaxis(out, axis, 0), wanted, zip(indices, found, strict=True))

    def stride(self, distance: float) -> int:
        """The planes from one that a member reads to its next."""
        return max(int(self.plane_distance / distance), 1)
