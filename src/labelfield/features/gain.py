"""Find an image's gain: the factor between its values and those of the training images.

A gain multiplies all of an image's quantiles, while other content, such as an empty field or brighter
cells, moves only some of them. So the gain that the types suggest stands, unless another one makes the
image's quantiles far more like those of a training image.
"""

import math
from dataclasses import dataclass

import numpy as np

from labelfield.runtime.records import stored_as

_LEVELS = np.array([1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.5]) / 100
_FULL_SCALES = (255, 1023, 4095, 16383, 65535)
_WIDENINGS = (16, 256, 257)
"""What programs multiply 8-bit values by, to fill 12 or 16 bits."""
_CLOSE = 0.25
"""Quantiles match if their logs differ by less than this on average."""
_FAR_CLOSER, _LEAST_FACTOR = 3, 1.8
_LEAST_FACTOR_IN_8_BITS = 3
"""Eight-bit pictures are of all brightnesses, and rarely in other units."""


@stored_as("brightness")
@dataclass(frozen=True)
class Brightness:
    """Quantiles of the training pixels' mean over the bands, each (rows, levels)."""

    images: np.ndarray
    """Of whole images and tiles, and of the background class, if there is one."""
    classes: np.ndarray
    """Of each class alone."""
    black: float
    """Differences between values smaller than this count for little."""

    @classmethod
    def fit(cls, images: list[np.ndarray], classes: list[np.ndarray], span: float) -> "Brightness":
        """From samples of pixels (n, bands), whose usual values cover a range of `span`."""
        tables = (
            np.reshape([_quantiles(one) for one in samples], (-1, len(_LEVELS)))
            for samples in (images, classes)
        )
        return cls(next(tables), next(tables), span / 100)

    def gain(self, pixels: np.ndarray, dtype: str, trained_dtype: str) -> float:
        """The gain of an image of this `dtype`, from a sample of its pixels (n, bands)."""
        if dtype != trained_dtype == "uint8" and (widening := _widening(pixels)):
            return widening
        found, known = _quantiles(pixels), np.vstack([self.images, self.classes])
        usual = [1.0]
        if dtype != trained_dtype:
            trained_scales = _full_scales(trained_dtype, known.max())
            usual = [new / old for new in _full_scales(dtype, found.max()) for old in trained_scales]
        distance, gain = min((self._distances(found / one, known).min(), one) for one in usual)
        if distance < _CLOSE:
            return gain

        # Each candidate makes one of the image's quantiles equal to the same one of a training image.
        rows, levels = np.nonzero((np.abs(self.images) > self.black) & (self.images * found > 0))
        candidates = found[levels] / self.images[rows, levels]
        distances = self._distances(found / candidates[:, None], self.images[rows])
        if not len(candidates) or distances.min() > distance / _FAR_CLOSER:
            return gain
        best, least = float(candidates[distances.argmin()]), distances.min()
        least_factor = (
            _LEAST_FACTOR_IN_8_BITS if trained_dtype == "uint8" and len(usual) == 1 else _LEAST_FACTOR
        )
        if 1 / least_factor < best / gain < least_factor:
            return gain
        shifted = gain * 2.0 ** round(math.log2(best / gain))  # Most gains are a shift by some bits.
        return (
            shifted
            if self._distances(found / shifted, self.images).min() < max(1.5 * least, _CLOSE)
            else best
        )

    def _distances(self, found: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Mean differences on a scale that is logarithmic away from zero, and linear through it."""
        return np.abs(np.arcsinh(found / self.black) - np.arcsinh(known / self.black)).mean(axis=-1)


def _quantiles(pixels: np.ndarray) -> np.ndarray:
    return np.quantile(pixels.mean(axis=1), _LEVELS)


def _widening(pixels: np.ndarray) -> int | None:
    """The factor by which these values were widened from 8 bits, if they show one."""
    fits = (one for one in _WIDENINGS if pixels.max() <= 255 * one and not (pixels % one).any())
    return max(fits, default=None) if np.ptp(pixels) else None


def _full_scales(dtype: str, peak: float) -> list[float]:
    """The values that white usually has in an image of this type, whose values reach `peak`."""
    if dtype == "uint8":
        return [255]
    if dtype == "float" and peak <= 1.001:
        return [1]
    return [scale for scale in _FULL_SCALES if peak <= scale] or [_FULL_SCALES[-1]]
