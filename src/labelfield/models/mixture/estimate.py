"""How well the stages, applied as prediction applies them, label the patches that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.classes import UNLABELLED, Reliability
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.mixture.decoder.base import FittedDecoder, read_patch
from labelfield.models.mixture.held_out import HeldOut
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

_WORST_IMAGES = 3


@stored_as("estimate")
@dataclass(frozen=True)
class Estimate:
    """Confusion matrices (truth, prediction) on training pixels that the classifier had not seen."""

    unary: np.ndarray
    """Of the classifiers alone."""
    final: np.ndarray
    """Of the whole model."""
    worst_images: tuple[tuple[str, float], ...] = ()
    """The names of the images with the largest fractions of wrong pixels, and those fractions."""

    @property
    def reliability(self) -> Reliability:
        found = Agreement(self.final)
        return Reliability(tuple(found.area_bias.tolist()), tuple(found.iou.tolist()))


def estimate(
    held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray], fitted: FittedDecoder
) -> Estimate | None:
    """None if fewer than two classes could be held out."""
    if np.count_nonzero(sum((patch.targets * patch.unseen).sum(axis=0) for patch in held_out)) < 2:
        return None
    tables = map_tasks(lambda at: _confusions(held_out[at], marginals[at], fitted), range(len(held_out)))
    by_image: dict[str, np.ndarray] = {}
    for one, pair in zip(held_out, tables, strict=True):
        by_image[one.patch.sample.stem] = by_image.get(one.patch.sample.stem, 0) + pair
    errors = [(stem, 1 - Agreement(final).accuracy) for stem, (_, final) in by_image.items() if final.any()]
    unary, final = np.sum(list(by_image.values()), axis=0)
    return Estimate(unary, final, tuple(sorted(errors, key=lambda pair: -pair[1])[:_WORST_IMAGES]))


def _confusions(patch: HeldOut, marginals: np.ndarray, fitted: FittedDecoder) -> np.ndarray:
    given, mask = read_patch(patch, marginals, fitted.decoder.reads_tokens)
    numbers, count = patch.superpixels.numbers, marginals.shape[1]
    if not patch.unseen.all():
        mask[~patch.unseen[numbers, np.minimum(mask, count - 1)]] = UNLABELLED
    decoders = fitted.by_fold or (fitted.decoder,)
    choices = patch.folds % len(decoders)
    first, *others = np.unique(choices)
    labels = decoders[first].apply(given, probabilities=False).labels
    for choice in others:
        np.copyto(
            labels,
            decoders[choice].apply(given, probabilities=False).labels,
            where=(choices == choice)[numbers],
        )
    alone = patch.field.unary_marginals().argmax(axis=1).astype(np.uint8).take(numbers)
    return np.stack([confusion(mask, found, count) for found in (alone, labels)])
