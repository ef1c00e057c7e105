"""A second look at a finer scale, for objects that are smaller than the labelled ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelfield.runtime.records import stored_as


class Look(NamedTuple):
    """What the network and the grouping found at one scale."""

    probabilities: np.ndarray
    flows: np.ndarray
    objects: np.ndarray

    def means(self, values: np.ndarray) -> np.ndarray:
        """For each number, the mean of `values` (H, W) over that object; 0 for the number 0."""
        inside = self.objects > 0
        numbers = self.objects[inside]
        return np.bincount(numbers, values[inside], 1) / np.maximum(np.bincount(numbers, minlength=1), 1)

    def sureness(self) -> np.ndarray:
        """For each number, the mean length of that object's flows."""
        return self.means(np.hypot(self.flows[..., 0], self.flows[..., 1]))


@stored_as("closer_look")
@dataclass(frozen=True)
class CloserLook:
    """From close by, the texture of a large object looks like small ones. So the first look is favoured."""

    zoom: float
    lead: float = 0.1
    """How much longer the flows of some objects must be, for them to replace one of the first look."""
    most_hidden: float = 0.3
    """The share of an object that may lie under those that stay."""

    def joined(self, first: Look, closer: Look) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the objects, each from the look that is surer of them."""
        # Rivals that cover less than half of an object count for less.
        cover = np.maximum(first.means(closer.objects > 0), 0.5)
        rivals = first.means(closer.sureness()[closer.objects]) / cover
        kept = first.objects * (first.sureness() + self.lead >= rivals)[first.objects]
        is_free = closer.means(kept > 0) < self.most_hidden
        added = is_free[closer.objects] & (closer.objects > 0) & (kept == 0)
        return (
            np.where(added[..., None], closer.probabilities, first.probabilities),
            np.where(added, closer.objects + first.objects.max(), kept),
        )
