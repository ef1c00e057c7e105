"""The one multilayer perceptron: local classifiers, the gate and the region classifiers are all this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.learning.adam import Adam
from labelfield.runtime.records import stored_as


@stored_as("mlp_settings")
@dataclass(frozen=True)
class MlpSettings:
    hidden: int = 64
    steps: int = 500
    batch: int = 256
    rate: float = 0.01
    decay: float = 1e-4
    """The precision of the Gaussian prior on the weights, against the mean loss."""
    noise: float = 0.0
    """The deviation of Gaussian noise added to the standardised inputs while training."""
    prescaled: int = 0
    """How many of the first inputs keep their scale, so that the prior favours the larger ones."""

    def for_classes(self, count: int) -> MlpSettings:
        """These settings, which suit up to two dozen classes, grown to suit `count` of them."""
        growth = max(count / 24, 1)
        return replace(
            self,
            hidden=round(self.hidden * growth**0.5),
            steps=round(self.steps * growth),
            decay=self.decay / growth,
        )


@stored_as("mlp")
@dataclass(frozen=True)
class Mlp:
    """One layer of rectified units between the inputs and the class scores."""

    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """(N, D) inputs to (N, H) activations."""
        hidden = inputs @ self.hidden_weights
        hidden += self.hidden_bias
        return np.maximum(hidden, 0, out=hidden)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """(N, D) inputs to (N, L) scores."""
        return self.hidden(inputs) @ self.output_weights + self.output_bias


def fit_mlp(
    inputs: np.ndarray,
    targets: np.ndarray,
    settings: MlpSettings,
    rng: np.random.Generator,
    base: np.ndarray | None = None,
) -> Mlp:
    """Minimise the cross entropy to soft `targets` (N, L), whose row sums are the rows' weights.

    With `base` scores (N, L), the network learns what to add to them.
    """
    weights = targets.sum(axis=1, dtype=np.float64)
    batches = rng.choice(len(inputs), (settings.steps, settings.batch), p=weights / weights.sum())
    typical = inputs[batches.ravel()[:4096]].astype(np.float32)
    centre, spread = typical.mean(axis=0), typical.std(axis=0)
    # A feature that barely varies must not be blown up to the size of the others.
    scale = 1 / np.maximum(spread, max(0.05 * float(np.median(spread)), 1e-6))
    scale[: settings.prescaled] = 1
    noise = settings.noise * rng.standard_normal((2 * settings.batch, inputs.shape[1]), np.float32)

    mlp = _random_mlp(inputs.shape[1], settings.hidden, targets.shape[1], rng)
    adam = Adam(list(vars(mlp).values()), settings.rate, settings.steps)
    for rows, start in zip(batches, rng.integers(settings.batch, size=settings.steps), strict=True):
        # In place, as making new arrays of this size would cost as much as the step itself.
        batch = inputs.take(rows, axis=0).astype(np.float32, copy=False)
        batch -= centre
        batch *= scale
        if settings.noise:
            batch += noise[start : start + settings.batch]
        shares = (targets[rows] / weights[rows, None]).astype(np.float32)
        adam.step(loss_gradients(mlp, batch, shares, settings.decay, 0 if base is None else base[rows]))

    folded = scale[:, None] * mlp.hidden_weights
    return Mlp(folded, mlp.hidden_bias - centre @ folded, mlp.output_weights, mlp.output_bias)


def average(mlps: Sequence[Mlp]) -> Mlp:
    """One wide network whose scores are the mean of these networks' scores."""
    return Mlp(
        np.hstack([mlp.hidden_weights for mlp in mlps]),
        np.hstack([mlp.hidden_bias for mlp in mlps]),
        np.vstack([mlp.output_weights for mlp in mlps]) / len(mlps),
        np.mean([mlp.output_bias for mlp in mlps], axis=0),
    )


def loss_gradients(
    mlp: Mlp, inputs: np.ndarray, shares: np.ndarray, decay: float, base: np.ndarray | float = 0
) -> list[np.ndarray]:
    """Derivatives of the mean cross entropy plus `decay / 2` times the squared weights, in field order."""
    hidden = mlp.hidden(inputs)
    by_score = (softmax(hidden @ mlp.output_weights + mlp.output_bias + base) - shares) / len(inputs)
    by_hidden = by_score @ mlp.output_weights.T
    by_hidden *= hidden > 0
    return [
        inputs.T @ by_hidden + decay * mlp.hidden_weights,
        by_hidden.sum(axis=0),
        hidden.T @ by_score + decay * mlp.output_weights,
        by_score.sum(axis=0),
    ]


def _random_mlp(inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> Mlp:
    def layer(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        return rng.standard_normal((rows, columns), np.float32) * rows**-0.5, np.zeros(columns, np.float32)

    return Mlp(*layer(inputs, hidden), *layer(hidden, outputs))
