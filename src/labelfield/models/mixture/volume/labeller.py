"""A mixture bound to a volume."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.features.scaling import Scaling
from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window
from labelfield.inference.softmax import softmax
from labelfield.models.labelling import Labeller, Labelling
from labelfield.models.mixture.decoder.base import Decoder
from labelfield.models.mixture.strokes.paint import honour
from labelfield.models.mixture.volume.geometry import slice_distance
from labelfield.models.mixture.volume.interpolation import add_interpolated, widened
from labelfield.models.mixture.volume.keys import Depth, KeySlice, Slices, log_probabilities
from labelfield.models.mixture.volume.slabs import LEAST_DEPTH, Block, SlabDecoder

if TYPE_CHECKING:
    from labelfield.models.mixture.model import MixtureModel

_MOST_VALUES = 3 * 2**24
"""The float32 values that the core of a tile may hold: its scores, and its tokens at half the size."""
_WIDEST_TILE, _WIDEST_CUBIC_TILE, _DEPTH_MARGIN = 768, 512, 8
_HELD = 8
"""The slices, beyond its outermost key slices, that a window is likely to read."""


@dataclass(frozen=True, kw_only=True)
class VolumeLabeller(Labeller):
    """It reads what it needs of the slices beyond a window, so a window may be one slice thick."""

    model: MixtureModel
    depth: Depth
    scaling: Scaling
    """The model's, in this volume's units."""
    distance: float
    """Between neighbouring slices, in pixels."""
    cache: bool = False

    @classmethod
    def bind(cls, model: MixtureModel, depth: Depth, sample: Sample, scaling: Scaling, cache: bool) -> Self:
        distance, decoder = slice_distance(sample.image, depth.axis), model.decoder
        cuts_slices = isinstance(decoder, SlabDecoder) and len(decoder.axes(distance, LEAST_DEPTH)) > 1
        values: float = max(len(model.classes) * (1 + model.score_count), model.bands)
        if isinstance(decoder, SlabDecoder):
            values += model.extractor.prescaled / 2 / (decoder.cell**2 * depth.step(distance))
        voxels = int(_MOST_VALUES / values)
        widest = _WIDEST_CUBIC_TILE if cuts_slices else _WIDEST_TILE
        side = min(model.tile_side, widest, int((voxels / (2 * LEAST_DEPTH)) ** 0.5))
        sides, margins = [side] * 2, [min(model.tile_margin, side // 16)] * 2
        area = math.prod(min(length, side) for length in sample.image.bounds.face(depth.axis).shape)
        sides.insert(depth.axis, voxels // area)
        margins.insert(depth.axis, _DEPTH_MARGIN * cuts_slices)
        return cls(
            sample=sample,
            classes=model.classes,
            tile_side=tuple(sides),
            tile_margin=tuple(margins),
            min_object_sizes=model.min_object_sizes,
            model=model,
            depth=depth,
            scaling=scaling,
            distance=distance,
            cache=cache,
        )

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        model, image, axis = self.model, self.sample.image, self.depth.axis
        window, decoder = window or image.bounds, model.decoder
        wanted, face = range(window.start[axis], window.stop[axis]), window.face(axis)
        sample = self.sample
        if axis != 0:
            # Files keep z-slices together, so each plane across another axis would decode them all.
            near = widened(wanted, 2 * self.depth.step(self.distance) + _HELD, range(image.grid[axis]))
            held = partial(_Held, window=face.through(axis, near.start, near.stop))
            sample = replace(
                sample, image=held(image), external_scores=tuple(map(held, sample.external_scores))
            )
        slices = Slices(
            model, self.depth, sample, face, self.distance, self.scaling, model.unary.apply, self.cache
        )
        scores, tokens, novelty = key_scores(slices, wanted, decoder)
        if isinstance(decoder, SlabDecoder):
            scores *= 1 - decoder.weight
            block = Block.read(slices, wanted, decoder.spare(self.distance), tokens)
            del tokens
            axes = decoder.axes(self.distance, len(wanted))
            for across in axes:
                decoder.add_scores(scores, block, across, decoder.weight / len(axes))

        labels = np.empty(scores.shape[:-1], np.uint8)
        for plane, plane_scores in zip(labels, scores, strict=True):
            plane[:] = plane_scores.argmax(axis=2)
            if probabilities:
                plane_scores[:] = softmax(plane_scores)
        if (paint := slices.paint(wanted)) is not None:
            honour(Labelling(labels, scores), paint)
        soft = np.moveaxis(scores, 0, axis) if probabilities else None
        missing = image.missing(image.read(window), window) if image.may_have_gaps else None
        return Labelling(np.moveaxis(labels, 0, axis), soft, novelty=novelty).without(missing)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.scaling.rgb(pixels)


class KeyScores(NamedTuple):
    scores: np.ndarray
    """(D, H, W, L): the key slices' log probabilities, filled in between them."""
    tokens: dict[int, np.ndarray]
    """Those of each key slice, if a network is to read them."""
    novelty: float | None


def key_scores(slices: Slices, wanted: range, decoder: Decoder) -> KeyScores:
    """Apply all the stages to the key slices, but for any network on slabs."""
    scores = np.zeros((len(wanted), *slices.face.shape, len(slices.model.classes)), np.float32)
    tokens, novelties, read = {}, [], wanted
    if isinstance(decoder, SlabDecoder):
        read = widened(wanted, decoder.stride(slices.distance) - 1, slices.indices)

    def decoded(index: int, key: KeySlice) -> tuple[int, np.ndarray]:
        if key.novelty is not None:
            novelties.append(key.novelty)
        if not isinstance(decoder, SlabDecoder):
            return index, log_probabilities(decoder, key)
        tokens[index] = decoder.packed(key.given.maps)
        return index, log_probabilities(decoder.base, key)

    add_interpolated(scores, wanted, starmap(decoded, slices.linked(read)))
    return KeyScores(scores, tokens, float(np.mean(novelties)) if novelties else None)


class _Held(DerivedSource):
    """A source with one window of it kept in memory."""

    def __init__(self, base: ImageSource, window: Window) -> None:
        super().__init__(base)
        self._window, self._pixels = window, base.read(window)
        if (valid := base.valid) is not None:
            self.valid = _Held(valid, window)

    def read(self, window: Window | None = None) -> np.ndarray:
        if window is None or window.overlap(self._window) != window:
            return self.base.read(window)
        return np.ascontiguousarray(self._pixels[window.within(self._window).slices])
