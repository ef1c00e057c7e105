"""The superpixel stages on a volume's key slices, with the CRF's edges from each key slice to the next.

An edge joins two superpixels that have the same place in their slices' grids. Mean field takes the slices as
blocks: each is inferred alone, and then again with its neighbours' messages added to its unaries,

message_i = strength · Σ_j exp(−decay · unlikeness_ij) · q_j,   j in the key slices before and after

So a slice's labels depend on the same few slices however the volume is cut into tiles.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED
from labelfield.features.gaps import fill_gaps
from labelfield.features.scaling import Scaling
from labelfield.images.tiles import Window
from labelfield.inference.softmax import tempered
from labelfield.models.mixture.crf.model import Field, infer
from labelfield.models.mixture.decoder.base import Decoder, DecoderInput
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.models.mixture.strokes.paint import log_prior_of_mask
from labelfield.models.mixture.volume.interpolation import lattice, widened
from labelfield.regions.pooling import sample
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

if TYPE_CHECKING:
    from labelfield.models.mixture.model import MixtureModel

_STAND_INS = 3
"""A slice that holds no measurement takes the pixels of one that is at most this many slices away."""


@stored_as("depth")
@dataclass(frozen=True)
class Depth:
    """How a mixture labels a volume. Distances are in the pixels of a slice."""

    axis: int
    """The slices lie across this axis: 0 is z, 1 is y and 2 is x."""
    key_distance: float
    """Key slices lie at most this far apart, unless neighbouring slices do."""
    strength: float
    """The Potts weight of an edge between superpixels that look the same."""
    reach: float
    """Slices that lie farther apart than this have no edges between them."""
    painted: tuple[tuple[int, int], ...] = ()
    """The axis and index of each plane that had strokes, which spares looking for them in the others."""
    decay: float = 2
    token_width: int = 24
    """How many of the deepest tokens' components, beside the colours, tell superpixels apart."""

    def step(self, distance: float) -> int:
        """The slices from one key slice to the next."""
        return max(int(self.key_distance / distance), 1)


class Belief(NamedTuple):
    """What a key slice tells its neighbours."""

    marginals: np.ndarray
    embeddings: list[np.ndarray]


class KeySlice(NamedTuple):
    given: DecoderInput
    field: Field
    log_prior: np.ndarray
    belief: Belief
    novelty: float | None


@dataclass(frozen=True)
class Slices:
    """The same window on every slice of a volume, as a model sees it."""

    model: MixtureModel
    depth: Depth
    sample: Sample
    face: Window
    distance: float
    scaling: Scaling
    unary: Callable[[SuperpixelGraph, Sequence[np.ndarray]], Field]
    cache: bool

    @property
    def indices(self) -> range:
        return range(self.sample.image.grid[self.depth.axis])

    def window(self, indices: range) -> Window:
        return self.face.through(self.depth.axis, indices.start, indices.stop)

    def keys(self, wanted: range, spare: int = 0) -> list[int]:
        """The key slices that enclose the `wanted` ones."""
        return lattice(wanted, self.indices, self.depth.step(self.distance), spare=spare)

    def paint(self, indices: range) -> np.ndarray | None:
        """(D, H, W): the user's strokes, in any plane, on these slices of this very volume; None if none."""
        window, strokes, paint = self.window(indices), self.model.strokes, None
        for axis, index in self.depth.painted:
            if strokes and window.start[axis] <= index < window.stop[axis]:
                mask = strokes.mask(self.sample.image.plane(index, axis), window.face(axis))
                if mask is not None:
                    paint = np.full(window.shape, UNLABELLED, np.uint8) if paint is None else paint
                    np.moveaxis(paint, axis, 0)[index - window.start[axis]] = mask
        return None if paint is None else np.moveaxis(paint, self.depth.axis, 0)

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        """A slice's pixels with its gaps filled, and those gaps. One that is all gap takes a neighbour's."""
        for at in sorted(
            widened(range(index, index + 1), _STAND_INS, self.indices), key=lambda at: abs(at - index)
        ):
            plane = self.sample.image.plane(at, self.depth.axis)
            pixels = plane.read(self.face)
            if (missing := plane.missing(pixels, self.face)) is None or not missing.all():
                break
        return fill_gaps(pixels, missing), missing

    def look(self, index: int) -> KeySlice:
        """One slice, inferred alone."""
        model, step, (pixels, missing) = self.model, self.depth.step(self.distance), self.read(index)
        scores = [one.plane(index, self.depth.axis).read(self.face) for one in self.sample.external_scores]
        graph = model.extractor.apply(pixels, self.scaling, cache=self.cache)
        field, superpixels = self.unary(graph, scores), graph.superpixels
        log_prior = np.zeros(field.log_scores.shape[2:], np.float32)
        if (paint := self.paint(widened(range(index, index + 1), step - 1, self.indices))) is not None:
            log_prior = log_prior_of_mask(paint.min(axis=0), superpixels, len(model.classes))
        marginals = infer(model.crf, field, log_prior)
        assert graph.maps is not None and superpixels.colours is not None
        tokens = [layer[..., : self.depth.token_width] for layer in graph.maps.tokens[-1:]]
        embeddings = [superpixels.colours, *(sample([layer], superpixels.centres) for layer in tokens)]
        told = marginals.copy()
        if missing is not None:
            told[superpixels.numbers[missing]] = 0
        return KeySlice(
            DecoderInput(superpixels, marginals, graph.maps, scores),
            field,
            log_prior,
            Belief(told, embeddings),
            model.novelty.apply(graph, missing) if model.novelty else None,
        )

    def message(self, key: KeySlice, others: Sequence[Belief]) -> np.ndarray:
        """(N, L): what the `others` add to a key slice's unaries, at a strength of 1."""
        total = np.zeros_like(key.belief.marginals)
        for other in others:
            unlikeness = np.mean(
                list(map(_unlikeness, key.belief.embeddings, other.embeddings, strict=True)), axis=0
            )
            total += np.exp(-self.depth.decay * unlikeness)[:, None] * other.marginals
        return total

    def linked(self, wanted: range) -> Iterator[tuple[int, KeySlice]]:
        """The key slices that enclose the `wanted` ones, with their calibrated marginals given the others."""
        strength = self.depth.strength * (self.distance <= self.depth.reach)
        keys, looked_at = self.keys(wanted), self.keys(wanted, spare=int(strength > 0))
        found = chain(map_tasks(self.look, looked_at), [None])
        before: list[Belief] = []
        key = next(found)
        for index, after in zip(looked_at, found, strict=True):
            assert key is not None
            if index in keys:
                marginals = key.given.marginals
                if strength:
                    message = self.message(key, [*before, after.belief] if after else before)
                    marginals = infer(
                        self.model.crf, key.field, key.log_prior + np.float32(strength) * message
                    )
                marginals = tempered(marginals, self.model.inverse_temperature)
                yield index, key._replace(given=key.given._replace(marginals=marginals))
            before, key = [key.belief], after


def log_probabilities(decoder: Decoder, key: KeySlice, floor: float = 1e-3) -> np.ndarray:
    """(H, W, L): what the decoder makes of a key slice."""
    probabilities = decoder.apply(key.given, probabilities=True).probabilities
    assert probabilities is not None
    return np.log(probabilities + np.float32(floor))


def _unlikeness(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Squared distances (N,), over that between two superpixels of the slice that are taken at random."""
    return np.square(ours - theirs).sum(axis=1) / (2 * ours.var(axis=0).sum() + np.float32(1e-6))
