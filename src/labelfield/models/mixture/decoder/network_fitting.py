"""Train the network decoder, and choose how much to trust it."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.resizing import resize_labels
from labelfield.learning.folds import too_rare_to_hold_out
from labelfield.learning.metrics import Agreement, confusion
from labelfield.learning.sampling import cover_classes
from labelfield.learning.unet.dice import dice_gradients
from labelfield.learning.unet.network import UNet
from labelfield.learning.unet.training import Descent
from labelfield.models.mixture.decoder.base import DecoderSettings, FittedDecoder, read_patch
from labelfield.models.mixture.decoder.blend_fitting import BlendSettings
from labelfield.models.mixture.decoder.crops import Cropper, CropSource, TrainingImage
from labelfield.models.mixture.decoder.network import NetworkDecoder, PixelNetwork, at_zoom
from labelfield.models.mixture.features.grid import GridExtractor
from labelfield.models.mixture.held_out import HeldOut
from labelfield.models.mixture.statistics import LabelStatistics
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.runtime.progress import track
from labelfield.runtime.tasks import map_tasks

_MOST_PIXELS = 10_000_000
"""The networks learn from patches that have this many at their scale, which bounds the memory."""
_STEPS_AT_ONCE = 25
_CELL = 8
"""The network reads the tokens at places this many of its pixels apart."""


@dataclass(frozen=True)
class NetworkSettings:
    """Two networks each learn from half of the folds, are scored on the other, and then learn from all."""

    base: DecoderSettings = BlendSettings()  # noqa: RUF009  # It is frozen.
    widths: tuple[tuple[int, ...], ...] = ((16,), (32,), (48,), (64, 64), (64,))
    block: int = 1
    """As in `UNet`."""
    steps: tuple[int, int] = (200, 360)
    """Of each network: on its half, and then on everything."""
    members: int = 2
    """How many of the two go on to learn from everything."""
    weights: tuple[float, ...] = (0, 0.25, 0.5, 0.75)
    """The shares that validation may give them."""
    handicap: tuple[float, float] = (0.03, 0.35)
    """A network is scored when it has briefly seen half of the patches. It then lacks about the first of
    these in mean IoU, plus the second over the number of patches."""
    zoom: float | None = None
    """None follows the tokens' pitch."""
    batch: int = 4
    rate: float = 0.012
    decay: float = 0
    """Of the weights at each step, as a multiple of the rate."""
    fewest_pixels: int = 200_000
    """With fewer labelled pixels a network cannot learn enough, and the `base` decodes alone."""

    def suits(self, statistics: LabelStatistics) -> bool:
        return not statistics.is_scribbled and statistics.counts.sum() >= self.fewest_pixels

    def fit(
        self,
        data: TrainingSet,
        held_out: Sequence[HeldOut],
        marginals: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> FittedDecoder:
        base = self.base.fit(data, held_out, marginals, rng)
        if not self.suits(data.statistics):
            return base
        network, count = self._untrained(data, rng), data.statistics.counts.shape[1]
        images, folds = read_images(data, network.zoom, rng)
        self.train(Cropper(network, data.changes), split_in_halves(images, folds, count), self.steps[0], rng)
        by_half = [
            NetworkDecoder(decoder, replace(network, members=(deepcopy(member),)), 0)
            for decoder, member in zip(base.by_fold or [base.decoder] * 2, network.members, strict=True)
        ]
        task = partial(_confusions, by_half, self.weights)
        tables = sum(map_tasks(task, list(zip(held_out, marginals, strict=True))))
        scores = [Agreement(table).miou for table in np.asarray(tables)]
        handicap = self.handicap[0] + self.handicap[1] / len(data.costs)
        if not (weight := self.weights[np.argmax(np.add(scores, handicap * np.array(self.weights)))]):
            return base
        network = replace(network, members=network.members[: self.members])
        self.train(Cropper(network, data.changes), [images] * self.members, self.steps[1], rng)
        by_fold = tuple(replace(decoder, weight=weight) for decoder in by_half)
        return FittedDecoder(NetworkDecoder(base.decoder, network, weight), by_fold)

    def _untrained(self, data: TrainingSet, rng: np.random.Generator) -> PixelNetwork:
        """With a member for each half of the folds."""
        reader, extractor = data.reader, data.reader.extractor
        assert isinstance(extractor, GridExtractor) and extractor.tokens
        sizes = len(reader.tone.mean), extractor.tokens.width, len(reader.class_weights)
        level = int(math.log2(_CELL // self.block))
        members = tuple(UNet.random(*sizes, self.widths, rng, level, self.block) for _ in range(2))
        return PixelNetwork(members, self.zoom or zoom_for(extractor.tokens.pitch), *reader.tone)

    def train(
        self,
        cropper: Cropper,
        image_lists: Sequence[Sequence[TrainingImage]],
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        """Train each member, in place and side by side, on its own list of images."""
        network, rngs = cropper.network, rng.spawn(len(image_lists))
        descents = [
            Descent(member, dice_gradients, steps, self.rate, self.decay) for member in network.members
        ]
        sources = [CropSource(cropper, images) for images in image_lists]

        def advance(count: int, member: int) -> None:
            for _ in range(count):
                descents[member].step([sources[member].draw(rngs[member]) for _ in range(self.batch)])

        rounds = np.array_split(range(steps), math.ceil(steps / _STEPS_AT_ONCE))
        for some in track(rounds, "Training the decoder", len(rounds)):
            list(map_tasks(partial(advance, len(some)), range(len(image_lists))))


def read_images(
    data: TrainingSet, zoom: float, rng: np.random.Generator
) -> tuple[Sequence[TrainingImage], Sequence[np.ndarray]]:
    """A bounded number of patches, and the augmented copies, at this zoom; then each one's map of folds."""
    numbers = cover_classes(data.statistics.counts, data.statistics.areas * zoom**2, _MOST_PIXELS, rng)
    jobs = [*data.jobs(0, numbers, rng), *data.copies]
    found = map_tasks(partial(read_image, data.reader, zoom), jobs, "Reading for the decoder", portable=True)
    images, folds = zip(*found, strict=True)
    return images, folds


def read_image(reader: PatchReader, zoom: float, job: PatchJob) -> tuple[TrainingImage, np.ndarray]:
    """A patch at this zoom, and its map of folds."""
    found = reader.read_pixels(job)
    maps = reader.extractor.dense_maps(found.pixels, found.scaling, cache=True)
    assert maps is not None
    pixels = at_zoom(maps.pixels, zoom)
    mask, folds = (resize_labels(values, pixels.shape[:2]) for values in (found.mask, found.folds))
    return TrainingImage(pixels, maps.tokens, mask, job.copy is not None), folds


def zoom_for(pitch: float) -> float:
    """That which puts tokens of this `pitch` one cell apart. Small changes are not worth the blur."""
    zoom = min(_CELL / pitch, 2.5)
    return 1 if 0.6 < zoom < 1.3 else zoom


def split_in_halves(
    images: Sequence[TrainingImage], folds: Sequence[np.ndarray], count: int
) -> list[list[TrainingImage]]:
    """The images without the labels of the even folds, and then without those of the odd ones."""
    pairs = list(zip(images, folds, strict=True))
    counts = sum(confusion(fold % 2, image.mask, max(count, 2))[:2, :count] for image, fold in pairs)
    seen = np.pad(too_rare_to_hold_out(np.asarray(counts), np.arange(2), 2), [(0, 0), (0, 256 - count)])
    return [
        [
            image._replace(mask=np.where((fold % 2 != half) | seen[half, image.mask], image.mask, UNLABELLED))
            for image, fold in pairs
        ]
        for half in range(2)
    ]


def _confusions(
    by_half: Sequence[NetworkDecoder], weights: Sequence[float], item: tuple[HeldOut, np.ndarray]
) -> np.ndarray:
    """(weights, L, L): how each weight labels a patch's sampled pixels."""
    patch, marginals = item
    given, pixels = read_patch(patch, marginals, with_tokens=True)[0], patch.pixels
    halves, count = patch.folds[pixels.nodes] % 2, marginals.shape[1]
    tables = np.zeros((len(weights), count, count))
    for half in np.unique(halves):
        own = halves == half
        opinions = [scores[pixels.rows[own], pixels.columns[own]] for scores in by_half[half].opinions(given)]
        for table, weight in zip(tables, weights, strict=True):
            labels = replace(by_half[half], weight=weight).mixed(*opinions).argmax(axis=1)
            table += confusion(pixels.labels[own], labels, count, pixels.weights[own])
    return tables
