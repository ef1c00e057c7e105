"""The interface of all decoders, and the simplest one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from labelfield.models.labelling import Labelling
from labelfield.models.mixture.features.graph import DenseMaps, Superpixels
from labelfield.models.mixture.held_out import HeldOut
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.runtime.records import stored_as


class DecoderInput(NamedTuple):
    superpixels: Superpixels
    marginals: np.ndarray
    """(N, L): the calibrated probabilities of the superpixels."""
    maps: DenseMaps | None
    external_scores: Sequence[np.ndarray]
    """Each external model's probabilities, (H, W, L)."""


class Decoder(Protocol):
    """Labels pixels. It is saved with the model."""

    @property
    def reads_tokens(self) -> bool:
        """If not, training spares itself the tokens of the dense maps."""

    def apply(self, given: DecoderInput, probabilities: bool) -> Labelling: ...


class FittedDecoder(NamedTuple):
    decoder: Decoder
    by_fold: tuple[Decoder, ...] = ()
    """Number `fold % len(by_fold)` did not learn from that fold. Empty if `decoder` learned nothing."""


class DecoderSettings(Protocol):
    def fit(
        self,
        data: TrainingSet,
        held_out: Sequence[HeldOut],
        marginals: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> FittedDecoder:
        """Learn from the training set, some of whose patches come with their held-out marginals."""


def read_patch(patch: HeldOut, marginals: np.ndarray, with_tokens: bool) -> tuple[DecoderInput, np.ndarray]:
    """What a decoder would be given for a held-out patch, and the patch's mask."""
    reader, pixels = patch.reader, patch.patch.read_pixels()
    maps = reader.extractor.dense_maps(pixels, reader.scaling, cache=True, with_tokens=with_tokens)
    given = DecoderInput(patch.superpixels, marginals, maps, patch.patch.read_scores())
    return given, patch.patch.read_mask(pixels)


@stored_as("superpixel_decoder")
@dataclass(frozen=True)
class SuperpixelDecoder:
    """Gives each pixel the marginals of its superpixel (eq. 8). It has nothing to learn."""

    reads_tokens = False

    def fit(
        self,
        data: TrainingSet,
        held_out: Sequence[HeldOut],
        marginals: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> FittedDecoder:
        return FittedDecoder(self)

    def apply(self, given: DecoderInput, probabilities: bool) -> Labelling:
        marginals, numbers = given.marginals, given.superpixels.numbers
        labels = marginals.argmax(axis=1).astype(np.uint8).take(numbers)
        return Labelling(labels, marginals.take(numbers, axis=0) if probabilities else None)
