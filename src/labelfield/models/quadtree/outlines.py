"""Learn outlines from boxes, by training the superpixel model on masks that it improves itself.

What lies outside every box is certainly background. A classifier trained on filled boxes therefore doubts
those parts of a box that look like the outside, and they are cut away for the next round.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labelfield.data.classes import Classes
from labelfield.data.dataset import Box, Dataset, Sample
from labelfield.data.source import ImageSource
from labelfield.data.tiles import cut_tiles
from labelfield.models.mixture.model import PixelModel
from labelfield.models.mixture.recipe import Recipe
from labelfield.models.quadtree.first_order import choose_images
from labelfield.models.quadtree.masks import stretch
from labelfield.runtime.progress import notices
from labelfield.runtime.tasks import map_tasks

_IMAGES_PER_CLASS, _MOST_IMAGES = 40, 240
_MASK_SIDE = 768
"""Masks are kept with at most this many pixels a side."""


@dataclass(frozen=True)
class OutlineSettings:
    recipe: Recipe
    thresholds: tuple[float, ...] = (0.8, 0.6)
    """For each round of cutting, the probability against the background that a box's pixel needs to stay."""
    least_share: float = 0.25
    """The share of a box that always stays."""


def fit_outliner(
    data: Dataset,
    classes: Classes,
    outside: Sequence[Sequence[ImageSource]],
    settings: OutlineSettings,
    rng: np.random.Generator,
) -> PixelModel | None:
    """A model of `classes` (the background, then the data's), or None if the boxes show no outline."""
    from labelfield.models.mixture.training import fit_pixel_model

    chosen = choose_images(data, min(_IMAGES_PER_CLASS * len(classes), _MOST_IMAGES), rng)
    samples, outside = [data.samples[index] for index in chosen], [outside[index] for index in chosen]
    masks = [filled_boxes(sample) for sample in samples]
    if len(set().union(*map(np.unique, masks))) < 2:
        notices.warning("The boxes fill the images or are too small for outlines; masks will show regions.")
        return None

    def fit(recipe: Recipe) -> PixelModel:
        labelled = (
            Sample(sample.stem, sample.image, partial(stretch, mask, sample.image.shape))
            for sample, mask in zip(samples, masks, strict=True)
        )
        return fit_pixel_model(Dataset(tuple(labelled), classes, "masks"), recipe, rng, outside)

    for threshold in settings.thresholds:
        draft = fit(replace(settings.recipe, contexts=(1,), folds=1))
        cut = partial(_cut, draft, threshold, settings.least_share)
        masks = list(map_tasks(cut, list(zip(samples, outside, strict=True)), "Finding outlines"))
    return fit(replace(settings.recipe, contexts=(1,)))


def filled_boxes(sample: Sample) -> np.ndarray:
    """The boxes as a mask, with small ones in front."""
    mask = np.zeros(_mask_shape(sample), np.uint8)
    for box, inside in _back_to_front(sample):
        mask[inside] = 1 + box.label
    return mask


def _cut(
    draft: PixelModel, threshold: float, least_share: float, job: tuple[Sample, Sequence[ImageSource]]
) -> np.ndarray:
    """Give each pixel of a box to the likeliest class whose box it is in, or to the background."""
    sample, outside = job
    mask, best = np.zeros(_mask_shape(sample), np.uint8), np.zeros(_mask_shape(sample), np.float32)
    if not sample.boxes:
        return mask
    probabilities = _probabilities(draft, sample, outside)
    for box, inside in _back_to_front(sample):
        own, background = probabilities[*inside, 1 + box.label], probabilities[*inside, 0]
        belief = own / (own + background + 1e-12)
        kept = (belief >= min(threshold, np.quantile(belief, 1 - least_share))) & (own >= best[inside])
        mask[inside][kept], best[inside][kept] = 1 + box.label, own[kept]
    return mask


def _probabilities(draft: PixelModel, sample: Sample, outside: Sequence[ImageSource]) -> np.ndarray:
    """The draft's class probabilities at the pixels of the sample's mask."""
    shape, step = _mask_shape(sample), _step(sample)
    found = np.zeros((*shape, len(draft.classes)), np.float32)
    for tile in cut_tiles(sample.image.shape, draft.tile_side, draft.tile_margin):
        top, left, bottom, right = tile.core
        if any(box.x0 < right and left < box.x1 and box.y0 < bottom and top < box.y1 for box in sample.boxes):
            _, shares = draft.label(sample.image, tile.window, scores=outside, probabilities=True, cache=True)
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
