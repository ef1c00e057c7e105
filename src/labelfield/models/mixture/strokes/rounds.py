"""Self-training: label the patches, learn from those labels as well as from the paint, and repeat."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labelfield.features.bands import blur
from labelfield.inference.softmax import log_softmax
from labelfield.learning.sampling import concatenate
from labelfield.models.mixture.crf.model import Crf, Field
from labelfield.models.mixture.crf.potts import KernelPotts
from labelfield.models.mixture.strokes.constants import Round
from labelfield.models.mixture.strokes.expert_fitting import (
    Examples,
    fit_discriminant,
    fit_kernel_experts,
    fit_network,
)
from labelfield.models.mixture.strokes.experts import Expert, KernelExpert, ProductOfExperts
from labelfield.models.mixture.strokes.paint import log_prior_of_paint
from labelfield.models.mixture.strokes.reading import Reading, WholePatch
from labelfield.runtime.tasks import map_tasks

_BLUR = 2
"""In superpixels. The share of a class that stays inside it under this blur measures its thickness."""
_LEAST_FREQUENCY = 0.002
_NEAREST_RING = np.log(4)
_SUREST, _FEWEST_SUPERPIXELS = 0.2, 25
_LEAST_SURVIVING = 0.35
"""A class is erased if it keeps less than this of its surest superpixels."""

_Scored = tuple[WholePatch, list[np.ndarray]]
"""A patch, and the kernel experts' scores of it."""


class _Guess(NamedTuple):
    """What is kept of a round's labels."""

    areas: np.ndarray
    """(patches, K): the superpixels of each class."""
    interiors: np.ndarray
    """(patches, K): how much of that area stays inside the class under a blur."""
    sampled: np.ndarray
    """(n, K): the same for each of the rows from anywhere."""

    @property
    def frequencies(self) -> np.ndarray:
        return self.areas.sum(axis=0) / self.areas.sum()

    @property
    def thicknesses(self) -> np.ndarray:
        return (self.interiors.sum(axis=0) + 1) / (self.areas.sum(axis=0) + 2)


def self_train(
    reading: Reading, rounds: Sequence[Round], rng: np.random.Generator
) -> tuple[ProductOfExperts, Crf]:
    """The unary and the CRF of the last of the `rounds`. The others each label patches for the next."""
    kernels, guesses = fit_kernel_experts(reading.painted, reading.anywhere), list[_Guess]()
    # The kernel experts cost most, and never change.
    scored = list(
        map_tasks(
            lambda patch: (patch, [patch.views.scored(one.view, one) for one in kernels]), reading.whole
        )
    )
    unary = _product(reading, kernels, guesses, rounds[0], rng)
    crf_of, count = partial(_crf_of, _cue_units(reading.whole)), len(unary.bias)
    if _erases_a_class(unary, crf_of(rounds[0], count), scored):
        rounds = [one.weakened() for one in rounds]
    for weights, following in pairwise(rounds):
        guesses.append(concatenate(list(map_tasks(partial(_label, unary, crf_of(weights, count)), scored))))
        unary = _product(reading, kernels, guesses, following, rng)
    return unary, crf_of(rounds[-1], len(reading.classes))


def _erases_a_class(unary: ProductOfExperts, crf: Crf, scored: Sequence[_Scored]) -> bool:
    """Whether the CRF takes from some class of the painted patches even what the experts are surest of.

    It should take only the halo. But it follows colour, so it erases small things whose colours also occur
    around them, such as mitochondria.
    """
    painted = [(patch, known) for patch, known in scored if patch.counts.any()]
    if not painted:
        return False
    fields, measured = (
        [_field(unary, *one) for one in painted],
        np.hstack([one.measured for one, _ in painted]),
    )
    scores = np.vstack([field.log_scores[0, 0] for field in fields])[measured]
    before, after = (
        scores.argmax(axis=1),
        np.vstack(list(map_tasks(crf.apply, fields)))[measured].argmax(axis=1),
    )
    leads = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1)

    def surviving(label: int) -> float:
        own = before == label
        return float(np.mean(after[own & (leads >= np.quantile(leads[own], 1 - _SUREST))] == label))

    common = np.flatnonzero(np.bincount(before) >= _FEWEST_SUPERPIXELS).tolist()
    return any(surviving(label) < _LEAST_SURVIVING for label in common)


def _cue_units(patches: Sequence[WholePatch]) -> np.ndarray:
    """(F,): each cue's mean on the nearest ring, so that fixed decays suit images of any contrast."""
    totals, count = np.zeros(len(patches[0].edges[-1].cues)), 1e-9
    for patch in patches:
        pairs, cues = patch.edges[-1]
        near = np.flatnonzero(cues[0] < _NEAREST_RING)
        near = near[patch.measured[pairs[near, 0]]]
        totals, count = totals + cues[:, near].sum(axis=1, dtype=np.float64), count + len(near)
    units = np.maximum(totals / count, 1e-3)
    units[:2] = 1  # An edge's length and steepness are the same in every image.
    return units


def _crf_of(units: np.ndarray, weights: Round, class_count: int) -> Crf:
    terms = (
        KernelPotts(
            log_strengths.astype(np.float32),
            (decays[:, : len(units)] / units).astype(np.float32),  # A backbone with few maps has fewer cues.
            np.zeros(len(units), np.float32),
        )
        for log_strengths, decays in zip(weights.log_strengths, weights.decays, strict=True)
    )
    return Crf.untrained("mean_field", np.zeros((1, class_count), np.float32), 1, tuple(terms))


def _product(
    reading: Reading,
    kernels: Sequence[KernelExpert],
    guesses: Sequence[_Guess],
    weights: Round,
    rng: np.random.Generator,
) -> ProductOfExperts:
    weighted: list[tuple[Expert, float]] = [(one, weights.kernels[one.view]) for one in kernels]
    bias, frequencies = np.zeros(reading.classes.sum(), np.float32), np.zeros((1, len(reading.classes)))
    if guesses:
        # Outlines are where guesses go wrong, so interiors count most.
        guessed = Examples(reading.anywhere, guesses[-1].sampled ** 2)
        weighted += [
            (fit_discriminant(view, reading.painted, guessed), weight)
            for view, weight in weights.discriminants.items()
        ]
        # Coarse views make thin and rare classes swell. Later rounds would feed this bias back on itself.
        bias += weights.thickness * np.log(guesses[0].thicknesses)
        bias += weights.frequency * np.log(guesses[0].frequencies + _LEAST_FREQUENCY)
        frequencies[0, reading.classes] = guesses[-1].frequencies
    if weights.network:
        weighted.append((fit_network(reading.painted, rng), weights.network))
    experts, expert_weights = zip(*weighted, strict=True)
    return ProductOfExperts(experts, expert_weights, bias, reading.classes, frequencies)


def _label(unary: ProductOfExperts, crf: Crf, item: _Scored) -> _Guess:
    patch, known = item
    marginals = crf.apply(_field(unary, patch, known), log_prior_of_paint(patch.counts, patch.areas))
    chosen = np.eye(len(unary.bias), dtype=np.float32)[marginals.argmax(axis=1)]
    blurred = blur(chosen.reshape(*patch.grid, -1), _BLUR).reshape(chosen.shape)
    chosen[~patch.measured] = 0
    interior = chosen * blurred
    return _Guess(chosen.sum(axis=0)[None], interior.sum(axis=0)[None], interior[patch.sampled])


def _field(unary: ProductOfExperts, patch: WholePatch, known: Sequence[np.ndarray]) -> Field:
    return Field(
        np.ones(1, np.float32), log_softmax(unary.scores(patch.views, known))[None, None], patch.edges
    )
