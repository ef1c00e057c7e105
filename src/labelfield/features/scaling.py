"""The intensity scaling that is learned at training, and how it is carried over to a new image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.errors import InputError, option
from labelfield.features.gain import Brightness
from labelfield.images.source import ImageSource
from labelfield.images.tiles import cut_tiles
from labelfield.images.views import Converted
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_SAMPLED_IMAGES, _SAMPLED_TILES, _SAMPLED_SLICES, _SAMPLED_PIXELS = 32, 4, 16, 4096
_FAR = 8
"""A range that is this many times too wide or too narrow is the wrong one."""


class LabelledPixels(NamedTuple):
    """Samples of pixels (n, bands) from where the labels are."""

    tiles: list[np.ndarray]
    classes: list[np.ndarray]
    background: np.ndarray | None
    """Of the class that has most of the labelled pixels, if one has."""


@stored_as("scaling")
@dataclass(frozen=True)
class Scaling:
    """Maps each band's usual range, `low` to `high`, onto 0 to 1. Eight-bit images keep their full range."""

    dtype: str
    low: np.ndarray
    high: np.ndarray
    rgb_bands: tuple[int, ...]
    """The three bands, from 0, that a backbone sees."""
    brightness: Brightness | None = None
    """What a new image's gain is found from. Without it, images must be in the training images' units."""
    limits: tuple[float, float] = (-1, 4)
    """Scaled values are clipped to these, so that a hot pixel does not swamp its surroundings."""
    relative: bool = False
    """Whether the units are each image's own `level`, because the training volumes had none in common."""

    @classmethod
    def fit(
        cls,
        sources: Sequence[ImageSource],
        rgb_bands: Sequence[int] | None = None,
        labelled: LabelledPixels | None = None,
    ) -> Scaling:
        """The range of most pixels of the `sources`, made to hold every class that is `labelled`."""
        first, bands, dtype = sources[0], sources[0].bands, _kind(sources[0])
        for source in sources:
            if source.bands != bands or _kind(source) != dtype:
                raise _mismatch(source, f"{first.name} has", bands, dtype)
        shown = (
            {1: (0,), 2: (0, 1, 1)}.get(bands, (0, 1, 2)) if rgb_bands is None else tuple(map(int, rgb_bands))
        )
        if len(shown) not in (1, 3) or not all(0 <= band < bands for band in shown):
            raise InputError(
                f"{option('rgb_bands')} takes one or three band numbers from 0 to {bands - 1}, not {shown}"
            )

        chosen = sources[:: -(-len(sources) // _SAMPLED_IMAGES)]
        samples = [sample for sample in map_tasks(sample_source, chosen) if len(sample)]
        labelled = labelled or LabelledPixels([], [], None)
        if not (samples := samples or labelled.tiles):
            raise InputError(f"{first.name}: every pixel is nodata")
        low, high = (
            (np.zeros(bands), np.full(bands, 255.0)) if dtype == "uint8" else _range(samples, labelled)
        )
        images = [*samples, *labelled.tiles, *([] if labelled.background is None else [labelled.background])]
        brightness = Brightness.fit(images, labelled.classes, float(np.mean(high - low)))
        return cls(dtype, low, high, shown * (3 // len(shown)), brightness)

    def for_image(self, source: ImageSource) -> Scaling:
        """This scaling in the units of an image, or `InputError` if no gain makes the image fit."""
        dtype = _kind(source)
        if source.bands != len(self.low) or (dtype != self.dtype and self.brightness is None):
            raise _mismatch(source, "the model was trained on", len(self.low), self.dtype)
        sample = sample_source(source)
        if self.relative:
            gain = level(sample)
        else:
            gain = self.brightness.gain(sample, dtype, self.dtype) if self.brightness and len(sample) else 1
        own = replace(self, dtype=dtype, low=gain * self.low, high=gain * self.high, brightness=None)
        # Values far below the range are no sign of other units: an empty field has them.
        reach = _FAR * np.maximum(np.abs(own.low), np.abs(own.high)).max()
        if len(sample) and np.median(np.abs(sample)) > reach:
            raise InputError(
                f"{source.name}: its values run from {sample.min():.4g} to {sample.max():.4g}, but the "
                f"model was trained on a range of {self.low.min():.4g} to {self.high.max():.4g}; "
                "convert it to those units"
            )
        return own

    def in_training_units(self, source: ImageSource) -> ImageSource:
        """The image with its gain undone, for code that reads pixels by itself."""
        own = self.for_image(source)
        if own.dtype == self.dtype and np.array_equal(own.high, self.high):
            return source
        return Converted(source, partial(self._from_units_of, own))

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Float32 bands, mostly within 0 to 1. Outliers are clipped, and NaN becomes mid-grey."""
        height, width, _ = pixels.shape
        exact = np.result_type(pixels.dtype, np.float32)  # A large offset must go before precision does.
        # Whole rows broadcast many times faster than a short last axis.
        rows = np.subtract(pixels.reshape(height, -1), np.tile(self.low, width).astype(exact), order="C")
        rows *= np.tile(1 / (self.high - self.low), width).astype(exact)
        if not self._is_8_bit:
            np.nan_to_num(rows.clip(*self.limits, out=rows), copy=False, nan=0.5)
        return rows.astype(np.float32, copy=False).reshape(pixels.shape)

    def of_scaled(self) -> Scaling:
        """The scaling of pixels that this one has been applied to already."""
        return replace(self, dtype="float", low=np.zeros_like(self.low), high=np.ones_like(self.high))

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        """The 8-bit colour picture that a backbone sees."""
        if self._is_8_bit and pixels.shape[2] == 3 and self.rgb_bands == (0, 1, 2):
            return np.ascontiguousarray(pixels)
        planes = {band: self._in_8_bits(pixels, slice(band, band + 1)) for band in set(self.rgb_bands)}
        return cv2.merge([planes[band] for band in self.rgb_bands])

    def _in_8_bits(self, pixels: np.ndarray, bands: slice) -> np.ndarray:
        chosen = np.ascontiguousarray(pixels[..., bands])
        if self._is_8_bit:
            return chosen
        scaled = replace(self, low=self.low[bands], high=self.high[bands]).apply(chosen)
        return (scaled.clip(0, 1) * 255 + 0.5).astype(np.uint8)

    @property
    def _is_8_bit(self) -> bool:
        return self.dtype == "uint8" and not self.low.any() and bool(np.all(self.high == 255))

    def _from_units_of(self, own: Scaling, pixels: np.ndarray) -> np.ndarray:
        values = self.low + (self.high - self.low) * own.apply(pixels)
        if self.dtype == "float":
            return values
        limits = np.iinfo(self.dtype)
        return np.rint(values).clip(limits.min, limits.max).astype(self.dtype)


def sample_pixels(pixels: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    """A few thousand of some (H, W, bands) pixels, less the `missing` ones, as float64 (n, bands)."""
    step = max(1, int((pixels[..., 0].size / _SAMPLED_PIXELS) ** 0.5))
    some = pixels[::step, ::step].astype(np.float64)
    return some.reshape(-1, pixels.shape[2]) if missing is None else some[~missing[::step, ::step]]


def level(pixels: np.ndarray) -> float:
    """The mean size of those of some pixels that are above average, which empty space hardly changes."""
    sizes = np.abs(pixels).mean(axis=1)
    return float(sizes[sizes >= min(sizes.mean(), sizes.max())].mean()) if sizes.any() else 1


def _range(samples: list[np.ndarray], labelled: LabelledPixels) -> tuple[np.ndarray, np.ndarray]:
    """Labels change it only in steps, so that a small edit to them leaves the cached features alone."""
    low, high = np.percentile(np.concatenate(samples), (0.1, 99.9), axis=0)
    if labelled.tiles:
        near = np.percentile(np.concatenate(labelled.tiles), (0.1, 99.9), axis=0)
        low, high = np.where(
            (np.ptp(near, axis=0) > 0) & (_FAR * np.ptp(near, axis=0) < high - low), near, (low, high)
        )
    medians = np.array([np.median(pixels, axis=0) for pixels in labelled.classes] or [low])
    darkest, brightest = medians.min(axis=0), medians.max(axis=0)
    span = np.where(
        high > low, high - low, np.where(brightest > darkest, brightest - darkest, np.maximum(np.abs(low), 1))
    )
    below, above = (
        np.ceil(np.log2(np.maximum(reach / span, 1))) for reach in (low + span - darkest, brightest - low)
    )
    return low - span * (2**below - 1), low + span * 2**above


def _kind(source: ImageSource) -> str:
    return "float" if source.dtype.kind == "f" else source.dtype.name


def _mismatch(source: ImageSource, reference: str, bands: int, dtype: str) -> InputError:
    return InputError(
        f"{source.name}: has {source.bands} band(s) of type {_kind(source)}, "
        f"but {reference} {bands} band(s) of type {dtype}"
    )


def sample_source(source: ImageSource) -> np.ndarray:
    """Some measured pixels (n, bands), from a few tiles spread over the image or the volume."""
    if len(source.grid) == 3:
        indices = np.unique((2 * np.arange(_SAMPLED_SLICES) + 1) * source.grid[0] // (2 * _SAMPLED_SLICES))
        return np.concatenate([sample_source(source.plane(index)) for index in indices.tolist()])
    tiles, found = cut_tiles(source.grid, 1024), []
    for index in np.random.default_rng(0).permutation(len(tiles)):
        pixels = source.read(tiles[index].core)
        found.append(sample_pixels(pixels, source.missing(pixels, tiles[index].core)))
        if sum(len(sample) > 0 for sample in found) == _SAMPLED_TILES:
            break
    return np.concatenate(found)
