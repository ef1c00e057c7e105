"""How well predicted objects match true ones, whatever their classes."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from labelfield.pipeline.stitching import overlaps


class ObjectScores(NamedTuple):
    """Counts over some images.

    As in panoptic quality (Kirillov et al. 2019), unlabelled pixels are left out of every overlap, and so is
    an unmatched prediction that lies mostly on them.
    """

    true: int
    predicted: int
    found: int
    """The true objects whose IoU with a predicted one is over 0.5."""
    splits: int
    """The true objects that hold most of two or more predicted ones."""
    merges: int
    """The predicted objects that hold most of two or more true ones."""
    miscounted: int
    """The sum of the errors, without their signs, in the images' counts."""

    @property
    def matched(self) -> float:
        """Found / (found + missed + spurious), which StarDist and Cellpose call average precision."""
        return self.found / (self.true + self.predicted - self.found) if self.true or self.predicted else 1.0

    @property
    def count_error(self) -> float:
        """As a share of the true count."""
        return self.miscounted / max(self.true, 1)

    def as_dict(self) -> dict[str, float]:
        return {"matched": self.matched, "count_error": self.count_error, **self._asdict()}

    @classmethod
    def pooled(cls, scores: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*scores, strict=True)))


class Matching(NamedTuple):
    """How the objects of one image pair up."""

    scores: ObjectScores
    true_sizes: np.ndarray
    predicted_sizes: np.ndarray
    """In pixels, of the objects that the scores count."""
    missed: np.ndarray
    spurious: np.ndarray
    """The numbers of the true and of the predicted objects that have no partner."""


def score_objects(windows: Iterable[tuple[np.ndarray, np.ndarray]]) -> ObjectScores:
    """The scores alone of `match_objects`."""
    return match_objects(windows).scores


def match_objects(windows: Iterable[tuple[np.ndarray, np.ndarray]]) -> Matching:
    """Pair the objects of one image, from the true and the predicted numbers in windows that cover it.

    0 is no object, and a true number of -1 is unlabelled.
    """
    parts = [overlaps(truth.astype(np.int64) + 1, predicted) for truth, predicted in windows]
    truth, predicted, counts = map(np.concatenate, zip(*parts, strict=True))
    pairs, indices = np.unique(np.stack([truth - 1, predicted]), axis=1, return_inverse=True)
    (truth, predicted), counts = pairs, np.bincount(indices.ravel(), counts)

    def totals(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each pair, the sum over all the pairs that share its number."""
        owners = np.unique(numbers, return_inverse=True)[1]
        return np.bincount(owners, values)[owners]

    def repeated(numbers: np.ndarray) -> int:
        return int((np.unique(numbers, return_counts=True)[1] > 1).sum())

    true_sizes, sizes = totals(truth, counts), totals(predicted, counts * (truth >= 0))
    is_pair = (truth > 0) & (predicted > 0)
    is_found = is_pair & (2 * counts > true_sizes + sizes - counts)
    whole_sizes = totals(predicted, counts)
    is_counted = (predicted > 0) & (is_found | (2 * sizes >= whole_sizes))
    true_numbers, true_firsts = np.unique(truth[truth > 0], return_index=True)
    predicted_numbers, predicted_firsts = np.unique(predicted[is_counted], return_index=True)
    scores = ObjectScores(
        true=len(true_numbers),
        predicted=len(predicted_numbers),
        found=int(is_found.sum()),
        splits=repeated(truth[is_pair & (2 * counts > sizes)]),
        merges=repeated(predicted[is_pair & (2 * counts > true_sizes)]),
        miscounted=abs(len(true_numbers) - len(predicted_numbers)),
    )
    return Matching(
        scores,
        true_sizes[truth > 0][true_firsts],
        whole_sizes[is_counted][predicted_firsts],
        np.setdiff1d(true_numbers, truth[is_found]),
        np.setdiff1d(predicted_numbers, predicted[is_found]),
    )
