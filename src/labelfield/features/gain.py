"""Find an image's gain: the factor between its values and those of the training images.

The gain that the two types suggest stands, unless the image shows another in one of two ways. A program that
multiplies the values also multiplies the step between neighbouring grey levels. And any gain multiplies all
of an image's quantiles, while other content, such as an empty field or brighter cells, moves only some.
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
_FEWEST_STEPS = 3
"""A step between grey levels must occur this often to be believed."""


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
    step: float | None = None
    """Between neighbouring grey levels, if the training images that show one agree on it."""

    @classmethod
    def fit(cls, images: list[np.ndarray], classes: list[np.ndarray], span: float) -> Brightness:
        """From samples of pixels (n, bands), whose usual values cover a range of `span`."""
        steps = [*filter(None, map(_step, images))]
        step = (
            float(np.median(steps)) if steps and not _differ(min(steps), max(steps), _LEAST_FACTOR) else None
        )
        return cls(_table(images), _table(classes), span / 100, step)

    def gain(self, pixels: np.ndarray, dtype: str, trained_dtype: str) -> float:
        """The gain of an image of this `dtype`, from a sample of its pixels (n, bands)."""
        found, known = _quantiles(pixels), np.vstack([self.images, self.classes])
        usual = _usual_gains(pixels, dtype, trained_dtype, known.max())
        distance, gain = min((self._distances(found / one, known).min(), one) for one in usual)
        best_distance, best = self._best_match(found)
        least = _LEAST_FACTOR_IN_8_BITS if trained_dtype == "uint8" and len(usual) == 1 else _LEAST_FACTOR

        def fits(other: float, tolerance: float) -> bool:
            return self._distances(found / other, self.images).min() < max(tolerance, 1.5 * best_distance)

        # Equal steps show nothing, as a camera applies its gain before it rounds to whole numbers.
        if self.step and (step := _step(pixels)) and _differ(step, self.step, _LEAST_FACTOR):
            shown = step / self.step
            if _differ(shown, gain, least) and fits(shown, 2 * _CLOSE):
                return shown
        if distance < max(_CLOSE, _FAR_CLOSER * best_distance) or not _differ(best, gain, least):
            return gain
        if (
            best < gain and best_distance > _CLOSE
        ):  # Brightening an empty field would make cells of its noise.
            return gain
        shifted = gain * 2.0 ** round(math.log2(best / gain))  # Most gains are a shift by some bits.
        return shifted if fits(shifted, _CLOSE) else best

    def _best_match(self, found: np.ndarray) -> tuple[float, float]:
        """How near any gain brings these quantiles to those of a training image, and that gain."""
        # Each candidate makes one of the image's quantiles equal to the same one of a training image.
        rows, levels = np.nonzero((np.abs(self.images) > self.black) & (self.images * found > 0))
        candidates = found[levels] / self.images[rows, levels]
        distances = self._distances(found / candidates[:, None], self.images[rows])
        return min(zip(distances.tolist(), candidates.tolist(), strict=True), default=(math.inf, 1))

    def _distances(self, found: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Mean differences on a scale that is logarithmic away from zero, and linear through it."""
        return np.abs(np.arcsinh(found / self.black) - np.arcsinh(known / self.black)).mean(axis=-1)


def _quantiles(pixels: np.ndarray) -> np.ndarray:
    return np.quantile(pixels.mean(axis=1), _LEVELS)


def _table(samples: list[np.ndarray]) -> np.ndarray:
    return np.reshape([_quantiles(pixels) for pixels in samples], (-1, len(_LEVELS)))


def _differ(first: float, second: float, factor: float) -> bool:
    return max(first / second, second / first) >= factor


def _step(pixels: np.ndarray) -> float | None:
    """The step between neighbouring grey levels, or None if the values are too few or vary continuously."""
    levels = np.unique(pixels)
    gaps = np.diff(levels[1:-1])  # The ends may have been clipped.
    if len(gaps) < _FEWEST_STEPS or gaps.min() < 2**-20 * np.abs(levels).max():  # Near float32's own step.
        return None
    single = gaps[gaps < 1.5 * gaps.min()]
    return float(single.mean()) if len(single) >= max(_FEWEST_STEPS, len(gaps) / 8) else None


def _usual_gains(pixels: np.ndarray, dtype: str, trained_dtype: str, trained_peak: float) -> list[float]:
    """The gains that the types suggest: from the usual white of the one to that of the other."""
    if dtype == trained_dtype:
        return [1]
    widenings = [one for one in _WIDENINGS if pixels.max() <= 255 * one and not (pixels % one).any()]
    if trained_dtype == "uint8" and widenings and np.ptp(pixels):
        return [max(widenings)]
    whites = _full_scales(trained_dtype, trained_peak)
    return [new / old for new in _full_scales(dtype, _quantiles(pixels).max()) for old in whites]


def _full_scales(dtype: str, peak: float) -> list[float]:
    """The values that white usually has in an image of this type, whose values reach `peak`."""
    if dtype == "uint8":
        return [255]
    if dtype == "float" and peak <= 1.001:
        return [1]
    return [scale for scale in _FULL_SCALES if peak <= scale] or [_FULL_SCALES[-1]]
