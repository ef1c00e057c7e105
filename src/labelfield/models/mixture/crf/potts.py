"""An edge's Potts weight, which is what its two ends gain by taking one label, from the edge's cues."""

from dataclasses import dataclass

import numpy as np

from labelfield.runtime.records import stored_as

_USUAL_PEAKS, _PEAKS_WITHOUT_TOKENS = np.array([[1, 0.4], [1, 0.1]], np.float32)
_FILTER_CUES = 5
# By length, steepness, colour, blurred colour, texture, and two layers of tokens.
_USUAL_DECAYS = np.array([[0, 0, 6, 0, 0, 0.3, 0.3], [0, 0, 1, 0, 0, 1.5, 1.5]], np.float32)


@stored_as("boundary_potts")
@dataclass(frozen=True)
class BoundaryPotts:
    """Eq. 5: the one cue is log((1 − P_b) / P_b), counted `exponent` times. It is not learned."""

    exponent: float

    @property
    def parameters(self) -> list[np.ndarray]:
        return []

    def __call__(self, cues: np.ndarray) -> np.ndarray:
        return np.float32(self.exponent) * cues[0]

    def gradients(self, cues: np.ndarray, by_potts_weight: np.ndarray) -> list[np.ndarray]:
        return []


@stored_as("kernel_potts")
@dataclass(frozen=True)
class KernelPotts:
    """A sum of exponential kernels: Σ_k exp(log_strengths[k] − Σ_f decays[k, f] · (cues[f] − typical[f]))."""

    log_strengths: np.ndarray
    decays: np.ndarray
    typical: np.ndarray
    """Usual values of the cues. Measuring from them lets strengths and decays be learned independently."""
    exponent_range: tuple[float, float] = (-20, 3)

    @property
    def parameters(self) -> list[np.ndarray]:
        return [self.log_strengths, self.decays]

    def __call__(self, cues: np.ndarray) -> np.ndarray:
        return self._kernels(cues).sum(axis=0)

    def gradients(self, cues: np.ndarray, by_potts_weight: np.ndarray) -> list[np.ndarray]:
        """Derivatives by the `parameters`, from those by each edge's Potts weight."""
        by_exponent = self._kernels(cues) * by_potts_weight
        by_strength = by_exponent.sum(axis=1)
        return [by_strength, np.outer(by_strength, self.typical) - by_exponent @ cues.T]

    def _kernels(self, cues: np.ndarray) -> np.ndarray:
        exponents = -self.decays @ cues
        exponents += (self.log_strengths + self.decays @ self.typical)[:, None]
        return np.exp(exponents.clip(*self.exponent_range, out=exponents), out=exponents)


PottsTerm = BoundaryPotts | KernelPotts


def usual_kernels(typical: np.ndarray) -> KernelPotts:
    """Kernels that suit most images: one that follows colour, and one that follows the tokens, if any."""
    decays = _USUAL_DECAYS[:, : len(typical)].copy()
    peaks = _USUAL_PEAKS if len(typical) > _FILTER_CUES else _PEAKS_WITHOUT_TOKENS
    return KernelPotts(np.log(peaks) - decays @ typical, decays, typical)


def colour_kernel(peak: float) -> KernelPotts:
    """The usual kernel on colour alone, for edges that have no cues from tokens."""
    return KernelPotts(
        np.log([peak], dtype=np.float32), _USUAL_DECAYS[:1, :_FILTER_CUES], np.zeros(_FILTER_CUES, np.float32)
    )
