"""Learn the CRF's weights on held-out scores, by stochastic descent under a Gaussian prior."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from labelfield.learning.adam import Adam
from labelfield.learning.marginal_loss import marginal_loss
from labelfield.models.mixture.crf.model import Crf, Field, Objective
from labelfield.models.mixture.crf.potts import BoundaryPotts, PottsTerm, usual_kernels
from labelfield.models.mixture.held_out import HeldOut
from labelfield.runtime.progress import track
from labelfield.runtime.tasks import map_tasks

Example = tuple[Field, np.ndarray]
"""A field and its targets (N, L)."""

_CROP_NODES = 3000


@dataclass(frozen=True)
class CrfSettings:
    inference: str = "mean_field"
    objective: Objective = marginal_loss
    exponents: tuple[float, ...] = ()
    """Exponents of eq. 5's boundary term to choose from. With none, potts_terms are learned kernels."""
    steps: int = 60
    batch: int = 2
    rate: float = 0.1
    rates: tuple[float, float, float, float] = (0.3, 0.3, 0.1, 0.004)
    """Of alpha, beta, the bias and theta, against `rate`. Zero leaves one as it starts."""
    prior: float = 3e-3
    """The precision of the prior around the starting weights, against the mean loss."""

    def fit(self, held_out: Sequence[HeldOut], log_frequencies: np.ndarray, rng: np.random.Generator) -> Crf:
        """Train a CRF for each exponent, and keep the one that labels the patches best."""
        fields = [one.field for one in held_out]
        typical = [
            np.sum([edges.cues.sum(axis=1) for edges in alike], axis=0)
            / max(sum(len(edges.pairs) for edges in alike), 1)
            for alike in zip(*(field.edges for field in fields), strict=True)
        ]
        choices: list[tuple[PottsTerm, ...]] = [
            (BoundaryPotts(one),) * len(typical) for one in self.exponents
        ]
        sources = fields[0].log_scores.shape[1]
        crfs = [
            Crf.untrained(self.inference, log_frequencies, sources, terms)
            for terms in choices or [tuple(map(usual_kernels, typical))]
        ]
        if self.steps:
            examples = list(chain.from_iterable(map_tasks(_crops, held_out)))
            crfs = [_descend(start, examples, self, rng) for start in crfs]
        return (
            crfs[0]
            if len(crfs) == 1
            else max(crfs, key=lambda crf: sum(map_tasks(partial(_hits, crf), held_out)))
        )


def _descend(start: Crf, examples: Sequence[Example], settings: CrfSettings, rng: np.random.Generator) -> Crf:
    """Descend from `start` on the `examples`, which are small."""
    crf = deepcopy(start)
    rates = [settings.rate * rate for rate in settings.rates]
    rates += [settings.rate] * (len(crf.parameters) - len(rates))
    adam = Adam(crf.parameters, rates, settings.steps)
    mass = settings.batch * float(np.mean([targets.sum() for _, targets in examples]))
    rounds = math.ceil(settings.steps * settings.batch / len(examples))
    order = list(chain.from_iterable(rng.permutation(len(examples)) for _ in range(rounds)))
    for step in track(range(settings.steps), "Learning the CRF", settings.steps):
        batch = [examples[index] for index in order[step * settings.batch : (step + 1) * settings.batch]]
        task = partial(_example_gradients, crf, settings.objective)
        found = list(map_tasks(task, list(zip(batch, rng.spawn(len(batch)), strict=True))))
        gradients_with_prior = [
            sum(gradients) / mass + settings.prior * (now - before)
            for now, before, *gradients in zip(crf.parameters, start.parameters, *found, strict=True)
        ]
        adam.step(gradients_with_prior)
    return crf


def _hits(crf: Crf, patch: HeldOut) -> float:
    labels = crf.apply(patch.field).argmax(axis=1)
    return float(patch.targets[np.arange(len(labels)), labels].sum())


def _crops(patch: HeldOut) -> list[Example]:
    """Cut a patch into squarish pieces that make cheap steps. Pieces with no target are dropped."""
    field, targets = patch.field, patch.targets
    shape, centres = patch.superpixels.numbers.shape, patch.superpixels.centres
    side = (shape[0] * shape[1] * _CROP_NODES / len(targets)) ** 0.5
    rows, columns = (max(1, round(length / side)) for length in shape[:2])
    pieces = (centres[:, 0] * rows).astype(int) * columns + (centres[:, 1] * columns).astype(int)
    keeps = (pieces == piece for piece in np.unique(pieces[targets.any(axis=1)]))
    return [(field if keep.all() else field.restricted(keep), targets[keep]) for keep in keeps]


def _example_gradients(
    crf: Crf, objective: Objective, item: tuple[Example, np.random.Generator]
) -> list[np.ndarray]:
    (field, targets), rng = item
    return crf.gradients(field, targets, objective, rng)[1]
