"""How well the stages, applied as prediction applies them, label the patches that were held out."""

from collections.abc import Iterable, Sequence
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
    """Confusion matrices (truth, prediction) on training pixels that were held out."""

    unary: np.ndarray | None
    """Of the classifiers alone, in a model that has them."""
    final: np.ndarray
    """Of the whole model."""
    worst_images: tuple[tuple[str, float], ...] = ()
    """The names of the images with the largest fractions of wrong pixels, and those fractions."""

    @classmethod
    def of(
        cls, patches: Iterable[tuple[str, np.ndarray]], unary: np.ndarray | None = None
    ) -> Estimate | None:
        """From each patch's image name and matrix. None if fewer than two classes were held out."""
        by_image: dict[str, np.ndarray] = {}
        for stem, table in patches:
            by_image[stem] = by_image.get(stem, 0) + table
        final = np.sum(list(by_image.values()), axis=0)
        if np.count_nonzero(final.sum(axis=1)) < 2:
            return None
        errors = [(stem, 1 - Agreement(table).accuracy) for stem, table in by_image.items() if table.any()]
        return cls(unary, final, tuple(sorted(errors, key=lambda pair: -pair[1])[:_WORST_IMAGES]))

    @property
    def reliability(self) -> Reliability:
        found = Agreement(self.final)
        return Reliability(tuple(found.area_bias.tolist()), tuple(found.iou.tolist()))


def estimate(
    held_out: Sequence[HeldOut], marginals: Sequence[np.ndarray], fitted: FittedDecoder
) -> Estimate | None:
    tables = map_tasks(lambda at: _confusions(held_out[at], marginals[at], fitted), range(len(held_out)))
    unaries, finals = np.stack(list(tables), axis=1)
    stems = (one.patch.sample.stem for one in held_out)
    return Estimate.of(zip(stems, finals, strict=True), unaries.sum(axis=0))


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
