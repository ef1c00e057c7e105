"""Random changes that another day's images might show, for training on."""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

import numpy as np

from labelfield.features.bands import blur, rescale

Change = Literal["mirror", "turn", "exposure", "sharpness"]
ALL_CHANGES: tuple[Change, ...] = get_args(Change)

_CHANCES: dict[Change, float] = {"mirror": 0.5, "turn": 0.35, "exposure": 0.7, "sharpness": 0.5}
_LOG_GAINS, _LOG_CONTRASTS = (-0.65, 0.35), (-0.85, 0.3)
_BLURS, _NOISES = (0.5, 1.4), (0.05, 0.35)


class Tone(NamedTuple):
    """The mean and the standard deviation (bands,) of a typical training image's scaled pixels."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, images: Collection[np.ndarray]) -> Tone:
        """Of some images, each given as a sample of its pixels (n, bands)."""
        mean, spread = (
            np.array([statistic(pixels, axis=0) for pixels in images], np.float32).mean(axis=0)
            for statistic in (np.mean, np.std)
        )
        return cls(mean, np.maximum(spread, np.float32(0.01)))


class Variation(NamedTuple):
    """One draw of the changes."""

    changes: frozenset[Change] = frozenset()
    quarter_turns: int = 0
    gain: float = 1
    contrast: float = 1
    blur: float = 0
    """The Gaussian's deviation, in pixels."""
    noise: float = 0
    """Its deviation, over the image's own."""

    @classmethod
    def draw(cls, allowed: Collection[Change], rng: np.random.Generator) -> Variation:
        changes = frozenset(one for one in ALL_CHANGES if rng.random() < _CHANCES[one] and one in allowed)
        found = cls(changes, int(rng.integers(1, 4)) * ("turn" in changes))
        if "exposure" in changes:
            gain, contrast = np.exp(_one_or_both(_LOG_GAINS, _LOG_CONTRASTS, rng)).tolist()
            found = found._replace(gain=gain, contrast=contrast)
        if "sharpness" in changes:
            deviation, noise = _one_or_both(_BLURS, _NOISES, rng).tolist()
            found = found._replace(blur=deviation, noise=noise)
        return found

    def orient(self, values: np.ndarray) -> np.ndarray:
        """Mirror and turn anything whose first two axes are the image's."""
        mirrored = values[:, ::-1] if "mirror" in self.changes else values
        return np.ascontiguousarray(np.rot90(mirrored, self.quarter_turns))

    @property
    def orientation(self) -> np.ndarray:
        """(2, 2): takes a step (x, y) in the oriented image to the same step in the original."""
        mirror = np.diag([-1 if "mirror" in self.changes else 1, 1])
        return mirror @ np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), self.quarter_turns)

    def expose(self, pixels: np.ndarray, tone: Tone, rng: np.random.Generator) -> np.ndarray:
        """Change the exposure and the sharpness of scaled pixels (H, W, bands)."""
        if self.blur:
            pixels = blur(pixels, self.blur)
        if self.noise:
            pixels = pixels + rescale(
                rng.standard_normal(pixels.shape, np.float32), self.noise * tone.spread, 0 * tone.mean
            )
        scales = np.full_like(tone.mean, self.gain * self.contrast)
        return rescale(pixels, scales, self.gain * (1 - self.contrast) * tone.mean)


def _one_or_both(
    first: tuple[float, float], second: tuple[float, float], rng: np.random.Generator
) -> np.ndarray:
    """A draw from each of two ranges, of which one may be set to zero."""
    kept = rng.choice([(1, 0), (0, 1), (1, 1)], p=(0.4, 0.4, 0.2))
    return np.multiply(kept, (rng.uniform(*first), rng.uniform(*second)))
