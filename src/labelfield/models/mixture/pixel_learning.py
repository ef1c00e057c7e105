"""The last steps of training, on held-out pixels: boundaries, calibration and the estimate of the error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labelfield.inference.softmax import log_softmax
from labelfield.learning.metrics import confusion
from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.models.mixture.examples import HeldOut
from labelfield.models.mixture.model import Estimate, PixelModel
from labelfield.models.mixture.pixels import PixelStage, contested, pixel_inputs
from labelfield.runtime.tasks import map_tasks

_LEAST_PIXELS = 2000
_SHARPNESSES = np.geomspace(0.25, 2, 13, dtype=np.float32)


def fit_pixel_stage(
    held_out: Sequence[HeldOut],
    marginals: Sequence[np.ndarray],
    class_weights: np.ndarray,
    settings: MlpSettings,
    rng: np.random.Generator,
) -> PixelStage:
    """Learn the correction on the pixels that it will be asked about."""

    def gather(pair: tuple[HeldOut, np.ndarray]) -> tuple[np.ndarray, ...]:
        example, found = pair
        pixels, asked = example.pixels, _asked(example, found)
        assert pixels.cues is not None
        base, inputs = pixel_inputs(found, pixels.cues, pixels.outside)
        targets = np.diag(class_weights)[pixels.labels] * pixels.weights[:, None]
        return inputs[asked], targets[asked], base[asked]

    if held_out[0].grid is None:
        return PixelStage()
    gathered = map_tasks(gather, list(zip(held_out, marginals, strict=True)))
    inputs, targets, base = map(np.concatenate, zip(*gathered, strict=True))
    return PixelStage(fit_mlp(inputs, targets, settings, rng, base) if len(inputs) >= _LEAST_PIXELS else None)


def calibrate(model: PixelModel, held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray]) -> PixelModel:
    """The model with the sharpness that makes held-out labels likeliest, and its held-out estimate."""

    def gather(pair: tuple[HeldOut, np.ndarray]) -> tuple[np.ndarray, ...]:
        example, found = pair
        pixels = example.pixels
        scores = np.log(found[pixels.nodes] + np.float32(1e-20))
        if model.pixel_stage is not None and pixels.cues is not None:
            asked = _asked(example, found)
            scores[asked] = model.pixel_stage.scores(found, pixels.cues, pixels.outside)[asked]
        local = example.field.local_marginals().argmax(axis=1)[pixels.nodes]
        return tuple(column[pixels.held_out] for column in (pixels.labels, pixels.weights, local, scores))

    gathered = map_tasks(gather, list(zip(held_out, marginals, strict=True)))
    labels, weights, local, scores = map(np.concatenate, zip(*gathered, strict=True))
    if len(np.unique(labels)) < 2:
        return model
    some = np.arange(0, len(labels), -(-len(labels) // 20_000))
    likelihoods = [
        weights[some] @ log_softmax(power * scores[some])[np.arange(len(some)), labels[some]]
        for power in _SHARPNESSES
    ]
    tables = (
        confusion(labels, found, len(model.classes), weights) for found in (local, scores.argmax(axis=1))
    )
    return replace(model, sharpness=float(_SHARPNESSES[np.argmax(likelihoods)]), estimate=Estimate(*tables))


def _asked(example: HeldOut, marginals: np.ndarray) -> np.ndarray:
    """Which of the sampled pixels lie in contested cells."""
    assert example.grid is not None and example.pixels.cues is not None
    own_cells = example.pixels.cues.nodes[:, 4]
    return contested(marginals.reshape(*example.grid, -1)).ravel()[own_cells]
