"""Self-training: label the scenes, learn from those labels as well as from the paint, and repeat."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import cv2
import numpy as np

from labelfield.inference.softmax import log_softmax
from labelfield.models.mixture.crf.model import Crf, Field
from labelfield.models.mixture.crf.potts import KernelPotts
from labelfield.models.mixture.strokes.constants import Round
from labelfield.models.mixture.strokes.expert_fitting import Examples, fit_discriminant, fit_kernel_experts
from labelfield.models.mixture.strokes.experts import ProductOfExperts
from labelfield.models.mixture.strokes.paint import log_prior_of_paint
from labelfield.models.mixture.strokes.reading import Reading, Scene
from labelfield.runtime.tasks import map_tasks

_BLUR = 2
"""In superpixels. The share of a class that stays inside it under this blur measures its thickness."""
_LEAST_FREQUENCY = 0.002
_NEAREST_RING = np.log(4)


def self_train(reading: Reading, rounds: Sequence[Round]) -> ProductOfExperts:
    """The unary of the last of the `rounds`. Each of the others labels the scenes for the next."""
    class_count, kernels = (
        reading.painted.places.shape[1],
        fit_kernel_experts(reading.painted, reading.anywhere),
    )
    units = cue_units(reading.scenes)
    unary = ProductOfExperts(
        kernels,
        tuple(rounds[0].painted[one.view] for one in kernels),
        np.zeros(class_count, np.float32),
        reading.classes,
        reading.classes[None] / class_count,
    )
    # The kernel experts cost most, and never change.
    known = list(
        map_tasks(lambda scene: [scene.views.scored(one.view, one) for one in kernels], reading.scenes)
    )
    for before, now in pairwise(rounds):
        label = partial(_label, unary, crf_of(before, units, class_count))
        areas, insides, interiors = zip(
            *map_tasks(label, list(zip(reading.scenes, known, strict=True))), strict=True
        )
        guessed = Examples(reading.anywhere, np.vstack(interiors) ** 2)
        linear = tuple(fit_discriminant(view, reading.painted, guessed) for view in now.guessed)
        area, inside = np.sum(areas, axis=0), np.sum(insides, axis=0)
        thickness, frequency = (inside + 1) / (area + 2), area / area.sum()
        bias = now.thickness * np.log(thickness) + now.frequency * np.log(frequency + _LEAST_FREQUENCY)
        frequencies = np.zeros_like(unary.frequencies)
        frequencies[0, reading.classes] = frequency
        unary = replace(
            unary,
            experts=kernels + linear,
            weights=(*(now.painted[one.view] for one in kernels), *(now.guessed[one.view] for one in linear)),
            bias=bias.astype(np.float32),
            frequencies=frequencies,
        )
    return unary


def cue_units(scenes: Sequence[Scene]) -> np.ndarray:
    """(F,): each cue's mean on the nearest ring, so that fixed decays suit images of any contrast."""
    totals, count = np.zeros(len(scenes[0].edges[-1].cues)), 1e-9
    for scene in scenes:
        pairs, cues = scene.edges[-1]
        near = np.flatnonzero(cues[0] < _NEAREST_RING)
        near = near[scene.measured[pairs[near, 0]]]
        totals, count = totals + cues[:, near].sum(axis=1, dtype=np.float64), count + len(near)
    units = np.maximum(totals / count, 1e-3)
    units[:2] = 1  # An edge's length and steepness are the same in every image.
    return units


def crf_of(weights: Round, units: np.ndarray, class_count: int) -> Crf:
    terms = (
        KernelPotts(
            np.array(log_strengths, np.float32),
            (decays / units).astype(np.float32),
            np.zeros(len(units), np.float32),
        )
        for log_strengths, decays in zip(weights.log_strengths, weights.decays, strict=True)
    )
    return Crf.untrained("mean_field", np.zeros((1, class_count), np.float32), 1, tuple(terms))


def _label(
    unary: ProductOfExperts, crf: Crf, item: tuple[Scene, list[np.ndarray]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's area in a scene, how much of that is interior, and how interior the sampled rows are."""
    scene, known = item
    field = Field(
        np.ones(1, np.float32), log_softmax(unary.scores(scene.views, known))[None, None], scene.edges
    )
    labels = crf.apply(field, log_prior_of_paint(scene.counts, scene.areas)).argmax(axis=1)
    chosen = np.eye(len(unary.bias), dtype=np.float32)[labels]
    blurred = cv2.GaussianBlur(chosen.reshape(*scene.grid, -1), (0, 0), _BLUR).reshape(chosen.shape)
    chosen[~scene.measured] = 0
    interior = chosen * blurred
    return chosen.sum(axis=0), interior.sum(axis=0), interior[scene.sampled]
