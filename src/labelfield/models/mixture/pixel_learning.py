"""The last steps of training, on held-out pixels: boundaries, calibration and the estimate of the error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from labelfield.learning.metrics import Agreement, confusion
from labelfield.learning.mlp import Mlp, MlpSettings, average, fit_mlp
from labelfield.models.mixture.examples import HeldOut, concatenate
from labelfield.models.mixture.folds import too_rare_to_hold_out
from labelfield.models.mixture.model import Estimate, sharpened
from labelfield.models.mixture.pixels import contested, pixel_inputs
from labelfield.runtime.tasks import map_tasks

_LEAST_PIXELS, _CALIBRATION_PIXELS = 1000, 20_000
_TRUSTS = np.linspace(0, 1, 5, dtype=np.float32)
_SHARPNESSES = np.geomspace(0.125, 2, 17).tolist()


class Pixels(NamedTuple):
    """The sampled pixels of all the held-out patches, with what the model says of them."""

    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray
    local_labels: np.ndarray
    scores: np.ndarray
    contested: np.ndarray
    inputs: np.ndarray
    """The correction's inputs, for the contested pixels alone."""


def gather_pixels(held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray], blended: bool) -> Pixels:
    """Score the sampled pixels as prediction would before any correction."""

    def gather(pair: tuple[HeldOut, np.ndarray]) -> Pixels:
        example, found = pair
        sample = example.pixels
        scores = np.log(found[sample.nodes] + np.float32(1e-20))
        asked, inputs = np.zeros(len(scores), bool), scores[:0]
        if blended and example.grid and sample.cues:
            asked = contested(found.reshape(*example.grid, -1)).ravel()[sample.cues.cells]
            scores[asked], inputs = (part[asked] for part in pixel_inputs(found, sample.cues, sample.outside))
        local = example.field.local_marginals().argmax(axis=1)[sample.nodes]
        return Pixels(
            sample.labels, sample.weights, sample.folds, sample.held_out, local, scores, asked, inputs
        )

    return concatenate(list(map_tasks(gather, list(zip(held_out, marginals, strict=True)))))


def fit_correction(
    pixels: Pixels, settings: MlpSettings, rng: np.random.Generator
) -> tuple[Mlp | None, Pixels]:
    """Learn the correction on each half of the folds, and keep as much of it as helps the other half.

    Also gives the pixels, each corrected by the half that did not see it.
    """
    labels, base, halves = (
        column[pixels.contested] for column in (pixels.labels, pixels.scores, pixels.folds % 2)
    )
    if np.bincount(halves, minlength=2).min() < _LEAST_PIXELS:
        return None, pixels
    # The marginals favour rare classes already, so here every pixel weighs the same.
    count, rngs = base.shape[1], rng.spawn(2)
    targets = np.eye(count, dtype=np.float32)[labels] * pixels.weights[pixels.contested, None]
    seen = too_rare_to_hold_out(targets, halves, 2)

    def fit(half: int) -> Mlp:
        allowed = (halves != half)[:, None] | seen[half]
        return fit_mlp(pixels.inputs, targets * allowed, settings, rngs[half], base)

    mlps = list(map_tasks(fit, range(2), "Learning boundaries"))
    change = np.zeros_like(pixels.scores)
    change[pixels.contested] = np.where(halves[:, None] == 0, *(mlp.logits(pixels.inputs) for mlp in mlps))

    def miou(trust: np.float32) -> float:
        found = (pixels.scores + trust * change).argmax(axis=1)
        return Agreement(confusion(pixels.labels, found, count, pixels.weights)).miou

    if not (trust := max(_TRUSTS, key=miou)):
        return None, pixels
    mlp = average(mlps)
    mlp = replace(mlp, output_weights=trust * mlp.output_weights, output_bias=trust * mlp.output_bias)
    return mlp, pixels._replace(scores=pixels.scores + trust * change)


def fit_sharpness(held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray]) -> float:
    """The power of the marginals that makes held-out labels likeliest. Mean field is too sure of itself."""
    step = 1 + sum(len(example.pixels.labels) for example in held_out) // _CALIBRATION_PIXELS
    parts = []
    for (*_, sample), found in zip(held_out, marginals, strict=True):
        some = np.flatnonzero(sample.held_out)[::step]
        parts.append((found[sample.nodes[some]], sample.labels[some], sample.weights[some]))
    shares, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    if len(np.unique(labels)) < 2:
        return 1.0
    return max(
        _SHARPNESSES,
        key=lambda power: weights @ np.log(sharpened(shares, power)[np.arange(len(labels)), labels]),
    )


def estimate(pixels: Pixels) -> Estimate | None:
    """How the classifier and the whole model label the pixels that were held out, if any were."""
    labels, weights, local, scores = (
        column[pixels.held_out]
        for column in (pixels.labels, pixels.weights, pixels.local_labels, pixels.scores)
    )
    if len(np.unique(labels)) < 2:
        return None
    return Estimate(
        *(confusion(labels, found, scores.shape[1], weights) for found in (local, scores.argmax(axis=1)))
    )
