"""Learn outlines from boxes, by training the superpixel model on masks that a draft of it draws.

What lies outside every box is background, and the middle of a box is nearly always its object. A draft
learns from these two, and decides the rest of each box. The model then learns from the completed masks.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Box, Dataset, Sample
from labelfield.classes import UNLABELLED, Classes
from labelfield.images.tiles import cut_tiles
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.training import fit_mixture
from labelfield.models.quadtree.first_order import choose_images
from labelfield.models.quadtree.masks import stretch
from labelfield.runtime.progress import notices
from labelfield.runtime.tasks import map_tasks

_IMAGES_PER_CLASS, _MOST_IMAGES = 40, 240
_MASK_SIDE = 768
"""Masks are kept with at most this many pixels a side."""
_MIDDLE = 0.5
"""The axes of the ellipse in the middle of a box, as a share of its sides."""
_LEAST_BELIEF, _LEAST_SHARE = 0.15, 0.25
"""A box's pixel is object if it has this probability against the background, or is among the likeliest."""


def fit_outliner(
    data: Dataset, classes: Classes, settings: MixtureSettings, rng: np.random.Generator
) -> MixtureModel | None:
    """A model of `classes` (the background, then the data's), or None if the boxes show no outline."""
    chosen = choose_images(data, min(_IMAGES_PER_CLASS * len(classes), _MOST_IMAGES), rng)
    samples = [data.samples[index] for index in chosen]
    seeds = [seed_mask(sample) for sample in samples]
    if len(set().union(*map(np.unique, seeds)) - {UNLABELLED}) < 2:
        notices.warning("The boxes leave no background to learn outlines from, so masks will show regions")
        return None
    draft = fit_mixture(with_masks(samples, seeds, classes), replace(settings, folds=1), rng)
    masks = list(map_tasks(partial(_completed_mask, draft), samples, "Finding outlines"))
    return fit_mixture(with_masks(samples, masks, classes), settings, rng)


def with_masks(samples: Sequence[Sample], masks: Sequence[np.ndarray], classes: Classes) -> Dataset:
    """The samples' images, labelled by masks that may be coarser than they are."""
    labelled = (
        replace(sample, mask=partial(stretch, mask, sample.image.shape), boxes=(), labelled=None)
        for sample, mask in zip(samples, masks, strict=True)
    )
    return Dataset(tuple(labelled), classes, "masks")


def seed_mask(sample: Sample) -> np.ndarray:
    """Background outside the boxes, each one's class in its middle, and the rest unlabelled."""
    mask = np.zeros(_mask_shape(sample), np.uint8)
    for box, inside in _back_to_front(sample):
        down, across = (np.linspace(-1, 1, 2 * length + 1)[1::2] for length in mask[inside].shape)
        radii = np.hypot(down[:, None], across)
        mask[inside] = np.where(radii <= max(_MIDDLE, radii.min()), 1 + box.label, UNLABELLED)
    return mask


def _completed_mask(draft: MixtureModel, sample: Sample) -> np.ndarray:
    """Give each pixel of a box to the likeliest class whose box it is in, or to the background."""
    mask, best = np.zeros(_mask_shape(sample), np.uint8), np.zeros(_mask_shape(sample), np.float32)
    probabilities = _probabilities(draft, sample)
    for box, inside in _back_to_front(sample):
        own, background = probabilities[*inside, 1 + box.label], probabilities[*inside, 0]
        belief = own / (own + background + 1e-12)
        kept = (belief >= min(_LEAST_BELIEF, np.quantile(belief, 1 - _LEAST_SHARE))) & (own >= best[inside])
        mask[inside][kept], best[inside][kept] = 1 + box.label, own[kept]
    return mask


def _probabilities(draft: MixtureModel, sample: Sample) -> np.ndarray:
    """The draft's class probabilities at the pixels of the sample's mask."""
    shape, step = _mask_shape(sample), _step(sample)
    found = np.zeros((*shape, len(draft.classes)), np.float32)
    labeller = draft.prepare(sample, cache=True)
    for tile in cut_tiles(sample.image.grid, labeller.tile_side, labeller.tile_margin):
        top, left, bottom, right = tile.core
        if any(box.x0 < right and left < box.x1 and box.y0 < bottom and top < box.y1 for box in sample.boxes):
            shares = labeller.label(tile.window, probabilities=True).probabilities
            assert shares is not None
            rows, columns = (slice(-(-a // step), -(-b // step)) for a, b in ((top, bottom), (left, right)))
            found[rows, columns] = shares[tile.core_in_window][-top % step :: step, -left % step :: step]
    return found


def _step(sample: Sample) -> int:
    return math.ceil(max(sample.image.shape[:2]) / _MASK_SIDE)


def _mask_shape(sample: Sample) -> tuple[int, int]:
    height, width, _ = sample.image.shape
    return math.ceil(height / _step(sample)), math.ceil(width / _step(sample))


def _back_to_front(sample: Sample) -> list[tuple[Box, tuple[slice, slice]]]:
    """Each box, largest first, with the pixels of the mask that it touches."""
    step = _step(sample)

    def span(start: float, stop: float) -> slice:
        return slice(max(int(start / step), 0), math.ceil(stop / step))

    boxes = sorted(sample.boxes, key=lambda box: (box.x0 - box.x1) * (box.y1 - box.y0))
    return [(box, (span(box.y0, box.y1), span(box.x0, box.x1))) for box in boxes]
