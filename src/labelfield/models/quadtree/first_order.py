"""What the quadtree asks of first-order classifiers, and the bounded samples that they learn from."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.errors import InputError
from labelfield.images.source import ImageSource
from labelfield.learning.folds import deal_folds, too_rare_to_hold_out
from labelfield.learning.sampling import cover_classes
from labelfield.models.quadtree.external_scores import LEAST_SIDE, pool_external_scores
from labelfield.regions.quadtree import Quadtree


class Scorer(Protocol):
    """K fitted classifiers that share their features. To be saved, it must be a `stored_as` dataclass."""

    @property
    def names(self) -> tuple[str, ...]:
        """What each of the K classifiers is called."""

    def score(self, source: ImageSource, tree: Quadtree) -> np.ndarray:
        """(N, K, C) the probability that each region overlaps a box of each class."""


class Learner(Protocol):
    def fit(
        self, data: Dataset, tree: Quadtree, subsets: np.ndarray, rng: np.random.Generator
    ) -> Sequence[Scorer]:
        """One scorer for each row of `subsets` (M, images), trained only on the images marked there.

        All subsets come at once so that each image's features need to be computed only once.
        """


def score_regions(
    scorers: Sequence[Scorer], sample: Sample, tree: Quadtree, pooling_side: int = LEAST_SIDE
) -> np.ndarray:
    """(N, K, C) the probabilities of the scorers' classifiers, then of each external model's."""
    found = [scorer.score(sample.image, tree) for scorer in scorers]
    for scorer, values in zip(scorers, found, strict=True):
        if values.shape[:-1] != (len(tree), len(scorer.names)) or not np.all((values >= 0) & (values <= 1)):
            raise InputError(
                f"{sample.image.name}: {type(scorer).__name__} must give probabilities from 0 to 1, as "
                f"{len(tree)} regions x {len(scorer.names)} classifiers x classes"
            )
    return np.concatenate(
        found + [pool_external_scores(scores, tree, pooling_side) for scores in sample.external_scores],
        axis=1,
        dtype=np.float32,
    )


def choose_images(data: Dataset, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of about `limit` images, in order: a random half, then the rarest classes' images."""
    held = _classes_held(data)
    counts = np.column_stack([held, ~held.any(axis=1)])  # Images with no box are a class of their own.
    return cover_classes(counts, np.ones(len(data)), limit, rng, at_random=limit // 2)


def split_folds(data: Dataset, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Subsets (M, images) to train on: all images, then all but each fold.

    Images of a class are dealt evenly to the folds. A fold that has every image of a class keeps them.
    """
    held = _classes_held(data)
    rarest = np.where(held, held.sum(axis=0) + np.linspace(0, 0.5, held.shape[1]), np.inf).min(axis=1)
    dealt = deal_folds(folds, rng.permutation(len(data)), rarest)
    needed = too_rare_to_hold_out(held, dealt, folds, most=1 - 1e-9)
    without = ((dealt != fold) | held[:, needed[fold]].any(axis=1) for fold in np.unique(dealt))
    return np.stack([np.ones(len(data), bool), *without])


def _classes_held(data: Dataset) -> np.ndarray:
    """(images, C): whether each image has a box of each class."""
    held = np.zeros((len(data), len(data.classes)), bool)
    for index, sample in enumerate(data.samples):
        held[index, [box.label for box in sample.boxes]] = True
    return held


def strangers(subsets: np.ndarray) -> np.ndarray:
    """For each image, a subset that leaves it out; the first if none does."""
    return subsets.argmin(axis=0)
