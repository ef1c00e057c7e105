"""Learn the blend decoder's correction on held-out pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labelfield.learning.folds import too_rare_to_hold_out
from labelfield.learning.metrics import Agreement, confusion
from labelfield.learning.mlp import Mlp, MlpSettings, average, fit_mlp
from labelfield.learning.sampling import concatenate
from labelfield.models.mixture.decoder.base import FittedDecoder, read_patch
from labelfield.models.mixture.decoder.blend import BlendDecoder, contested, lone_pixels
from labelfield.models.mixture.held_out import HeldOut
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.runtime.tasks import map_tasks

_LEAST_PIXELS = 1000
_LONE_FRACTION = 0.02
"""Lone pixels are slips of the brush, unless they make up this fraction of their class."""
_STRENGTHS = np.linspace(0, 1, 5, dtype=np.float32)


class _Pixels(NamedTuple):
    labels: np.ndarray
    weights: np.ndarray
    halves: np.ndarray
    """Whether the pixel's fold is even or odd."""
    lone: np.ndarray
    """Whether the mask has it as a lone pixel."""
    scores: np.ndarray
    contested: np.ndarray
    inputs: np.ndarray
    """The correction's inputs, for the contested pixels alone."""


@dataclass(frozen=True)
class BlendSettings:
    correction: MlpSettings = MlpSettings(hidden=32, steps=500, rate=0.006, decay=0.003)

    def fit(
        self,
        data: TrainingSet,
        held_out: Sequence[HeldOut],
        marginals: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> FittedDecoder:
        """Learn a correction on each half of the folds, and keep as much of it as helps the other half."""
        plain = BlendDecoder()
        if data.statistics.is_scribbled:  # Strokes show no boundaries.
            return FittedDecoder(plain)
        parts = map_tasks(lambda at: _gather(plain, held_out[at], marginals[at]), range(len(held_out)))
        pixels = concatenate(list(parts))
        plain, asked = replace(plain, speck_classes=_speck_classes(pixels)), pixels.contested
        base, halves = pixels.scores[asked], pixels.halves[asked]
        if np.bincount(halves, minlength=2).min() < _LEAST_PIXELS:
            return FittedDecoder(plain)
        # The marginals favour rare classes already, so here every pixel weighs the same.
        count, rngs = base.shape[1], rng.spawn(2)
        targets = np.eye(count, dtype=np.float32)[pixels.labels[asked]] * pixels.weights[asked, None]
        seen = too_rare_to_hold_out(targets, halves, 2)

        def fit(half: int) -> Mlp:
            allowed = (halves != half)[:, None] | seen[half]
            return fit_mlp(pixels.inputs, targets * allowed, self.correction, rngs[half], base)

        mlps = list(map_tasks(fit, range(2), "Learning boundaries"))
        change = np.zeros_like(pixels.scores)
        change[asked] = np.where(halves[:, None] == 0, *(mlp.logits(pixels.inputs) for mlp in mlps))

        def miou(strength: np.float32) -> float:
            found = (pixels.scores + strength * change).argmax(axis=1)
            return Agreement(confusion(pixels.labels, found, count, pixels.weights)).miou

        if not (strength := max(_STRENGTHS, key=miou)):
            return FittedDecoder(plain)
        final, *by_half = (
            replace(plain, correction=_scaled(mlp, strength)) for mlp in (average(mlps), *mlps)
        )
        return FittedDecoder(final, tuple(by_half))


def _gather(decoder: BlendDecoder, patch: HeldOut, marginals: np.ndarray) -> _Pixels:
    given, mask = read_patch(patch, marginals, with_tokens=False)
    pixels = patch.pixels
    asked = contested(given)[pixels.rows, pixels.columns]
    scores = np.log(marginals[pixels.nodes] + np.float32(1e-20))
    scores[asked], inputs = decoder.blended(given, pixels.rows[asked], pixels.columns[asked])
    lone = np.zeros(mask.shape, bool)
    lone[tuple(lone_pixels(mask, pixels.rows, pixels.columns)[0])] = True
    return _Pixels(
        pixels.labels,
        pixels.weights,
        patch.folds[pixels.nodes] % 2,
        lone[pixels.rows, pixels.columns],
        scores,
        asked,
        inputs,
    )


def _speck_classes(pixels: _Pixels) -> tuple[int, ...]:
    lone, areas = (np.bincount(pixels.labels, pixels.weights * chosen) for chosen in (pixels.lone, 1))
    return tuple(np.flatnonzero(lone > _LONE_FRACTION * areas).tolist())


def _scaled(mlp: Mlp, factor: np.float32) -> Mlp:
    return replace(mlp, output_weights=factor * mlp.output_weights, output_bias=factor * mlp.output_bias)
