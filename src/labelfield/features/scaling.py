"""The intensity scaling that is learned at training, and the check that a new image fits it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.errors import InputError, option
from labelfield.images.source import ImageSource
from labelfield.images.tiles import cut_tiles
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_SAMPLED_IMAGES, _SAMPLED_TILES, _SAMPLED_PIXELS = 32, 4, 4096
_RANGE_TOLERANCE = 8
"""An image this many times brighter or dimmer than the training images is taken to be in other units."""


@stored_as("scaling")
@dataclass(frozen=True)
class Scaling:
    """Maps each band's usual range, `low` to `high`, onto 0 to 1. Eight-bit images keep their full range."""

    dtype: str
    low: np.ndarray
    high: np.ndarray
    rgb_bands: tuple[int, ...]
    """The three bands, from 0, that a backbone sees."""
    peaks: tuple[float, float]
    """The least and the greatest of the training images' largest magnitudes."""

    @classmethod
    def fit(cls, sources: Sequence[ImageSource], rgb_bands: Sequence[int] | None = None) -> "Scaling":
        first, bands = sources[0], sources[0].shape[2]
        dtype = _kind(first)
        for source in sources:
            _check_layout(source, bands, dtype, f"{first.name} has")
        shown = (
            {1: (0,), 2: (0, 1, 1)}.get(bands, (0, 1, 2)) if rgb_bands is None else tuple(map(int, rgb_bands))
        )
        if len(shown) not in (1, 3) or not all(0 <= band < bands for band in shown):
            raise InputError(
                f"{option('rgb_bands')} takes one or three band numbers from 0 to {bands - 1}, not {shown}"
            )
        shown *= 3 // len(shown)
        if dtype == "uint8":
            return cls(dtype, np.zeros(bands, np.float32), np.full(bands, 255, np.float32), shown, (0, 255))

        chosen = sources[:: -(-len(sources) // _SAMPLED_IMAGES)]
        samples = [sample for sample in map_tasks(_sample_source, chosen) if len(sample)]
        if not samples:
            raise InputError(f"{first.name}: every pixel is nodata")
        low, high = np.percentile(np.concatenate(samples), (0.1, 99.9), axis=0).astype(np.float32)
        peaks = [float(np.abs(sample).max()) for sample in samples]
        high = np.where(high > low, high, low + np.maximum(np.abs(low), 1))
        return cls(dtype, low, high, shown, (min(peaks), max(peaks)))

    def check(self, source: ImageSource) -> None:
        """Refuse an image whose bands, type or range are not those of the training images."""
        _check_layout(source, len(self.low), self.dtype, "the model was trained on")
        if self.dtype == "uint8" or not len(sample := _sample_source(source)):
            return
        dimmest, brightest = self.peaks
        magnitudes = np.abs(sample)
        too_bright = np.median(magnitudes) > _RANGE_TOLERANCE * brightest
        if too_bright or 0 < magnitudes.max() < dimmest / _RANGE_TOLERANCE:
            raise InputError(
                f"{source.name}: its values run from {sample.min():.4g} to {sample.max():.4g}, but the "
                f"model was trained on a range of {self.low.min():.4g} to {self.high.max():.4g}; "
                "convert it to those units"
            )

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Float32 bands, mostly within 0 to 1. Outliers are clipped, and NaN becomes mid-grey."""
        height, width, _ = pixels.shape
        # Whole rows broadcast many times faster than a short last axis.
        rows = np.subtract(pixels.reshape(height, -1), np.tile(self.low, width), dtype=np.float32, order="C")
        rows *= np.tile(1 / (self.high - self.low), width)
        if self.dtype != "uint8":
            np.nan_to_num(rows.clip(-1, 4, out=rows), copy=False, nan=0.5)
        return rows.reshape(pixels.shape)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        """The 8-bit colour picture that a backbone sees."""
        if self.dtype != "uint8":
            pixels = (self.apply(pixels).clip(0, 1) * 255 + 0.5).astype(np.uint8)
        is_rgb = pixels.shape[2] == 3 and self.rgb_bands == (0, 1, 2)
        return np.ascontiguousarray(pixels if is_rgb else pixels[..., self.rgb_bands])


def _kind(source: ImageSource) -> str:
    return "float" if source.dtype.kind == "f" else source.dtype.name


def _check_layout(source: ImageSource, bands: int, dtype: str, reference: str) -> None:
    if source.shape[2] != bands or _kind(source) != dtype:
        raise InputError(
            f"{source.name}: has {source.shape[2]} band(s) of type {_kind(source)}, "
            f"but {reference} {bands} band(s) of type {dtype}"
        )


def _sample_source(source: ImageSource) -> np.ndarray:
    """Some measured pixels (n, bands), from a few tiles spread over the image."""
    tiles, found = cut_tiles(source.grid, 1024), []
    for index in np.random.default_rng(0).permutation(len(tiles)):
        pixels = source.read(tiles[index].core)
        step = max(1, int((pixels[..., 0].size / _SAMPLED_PIXELS) ** 0.5))
        missing, pixels = source.missing(pixels, tiles[index].core), pixels[::step, ::step]
        found.append(
            pixels.reshape(-1, source.bands) if missing is None else pixels[~missing[::step, ::step]]
        )
        if sum(len(sample) > 0 for sample in found) == _SAMPLED_TILES:
            break
    return np.concatenate(found).astype(np.float64)
