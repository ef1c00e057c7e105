"""The decoder that gives objects as well as classes."""

from dataclasses import dataclass, replace

import numpy as np

from labelfield.inference.softmax import softmax
from labelfield.models.labelling import Labelling, agreeing
from labelfield.models.mixture.decoder.base import DecoderInput
from labelfield.models.mixture.decoder.network import PixelNetwork
from labelfield.models.objects.closer_look import CloserLook, Look
from labelfield.models.objects.grouping import Grouping
from labelfield.regions.pooling import pool
from labelfield.runtime.records import stored_as


@stored_as("object_decoder")
@dataclass(frozen=True)
class ObjectDecoder:
    network: PixelNetwork
    """Its outputs are a score for each class, and then the flow down and across."""
    countable: np.ndarray
    """(L,) bool: the classes whose pixels belong to objects."""
    min_sizes: tuple[int, ...]
    """For each class, the fewest pixels that make an object."""
    grouping: Grouping
    closer_look: CloserLook | None = None
    foreground_weight: float = 0
    """That of the CRF's log marginals, added to the network's scores, in finding the objects' pixels."""
    class_weight: float = 0.5
    """The same in choosing among the classes with objects, and among those without."""
    floor: float = 1e-2
    """Added to the marginals before their log is taken."""

    reads_tokens = True

    def apply(self, given: DecoderInput, probabilities: bool) -> Labelling:
        first = self._look(given, self.network.zoom)
        found, objects = first.probabilities, first.objects
        if self.closer_look is not None:
            found, objects = self.closer_look.joined(first, self._look(given, self.closer_look.zoom))
        labels = self._labels(found, objects)
        return Labelling(labels, agreeing(found, labels) if probabilities else None, objects)

    def _look(self, given: DecoderInput, zoom: float) -> Look:
        assert given.maps is not None
        outputs = replace(self.network, zoom=zoom)(given.maps.pixels, given.maps.tokens)
        scores, flows = outputs[..., :-2], outputs[..., -2:]
        found = softmax(scores + self._log_prior(given.marginals).take(given.superpixels.numbers, axis=0))
        return Look(found, flows, self.grouping(flows, found @ self.countable.astype(np.float32) > 0.5, zoom))

    def _log_prior(self, marginals: np.ndarray) -> np.ndarray:
        """(N, L): what the superpixels' marginals add to the network's scores."""
        floored, is_alike = marginals + self.floor, self.countable[:, None] == self.countable
        within = (floored / (floored @ is_alike)) ** self.class_weight
        between = self.foreground_weight * np.log(floored @ is_alike)
        return (between + np.log(within / (within @ is_alike))).astype(np.float32)

    def _labels(self, probabilities: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """One class for all of each object, and a class without objects for every other pixel."""
        of_objects = (pool(probabilities, objects, int(objects.max()) + 1) * self.countable).argmax(axis=1)
        between = (probabilities * ~self.countable).argmax(axis=2)
        return np.where(objects > 0, of_objects[objects], between).astype(np.uint8)
