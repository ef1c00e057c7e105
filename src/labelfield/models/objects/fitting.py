"""Train the decoder of objects."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import Change
from labelfield.features.resizing import resize_labels
from labelfield.learning.sampling import cover_classes
from labelfield.learning.unet.network import UNet
from labelfield.learning.unet.training import Descent
from labelfield.models.mixture.decoder.base import FittedDecoder
from labelfield.models.mixture.decoder.crops import Cropper, TrainingImage
from labelfield.models.mixture.decoder.network import PixelNetwork, at_zoom
from labelfield.models.mixture.decoder.network_fitting import read_image, split_in_halves
from labelfield.models.mixture.held_out import HeldOut
from labelfield.models.mixture.statistics import Patch
from labelfield.models.mixture.training_set import PatchJob, PatchReader, TrainingSet
from labelfield.models.objects.closer_look import CloserLook
from labelfield.models.objects.crops import ObjectCrops, ObjectImage, object_gradients
from labelfield.models.objects.crowding import LabelledImage, crowded
from labelfield.models.objects.decoder import ObjectDecoder
from labelfield.models.objects.grouping import Grouping
from labelfield.models.objects.statistics import ObjectStatistics, outline_lengths, read_objects
from labelfield.runtime.progress import track
from labelfield.runtime.tasks import map_tasks

_COUNTED_PATCHES = 64
_MOST_PIXELS = 12_000_000
"""The network learns from this many pixels at its own scale, which bounds the memory."""
_MOST_CROWDS, _CROWD_SIDE = 8, 288
_LOG_ZOOM, _BATCH = 0.4, 4
_AMPLE_PIXELS, _LEAST_EFFORT = 100_000, 0.15
"""Images with fewer pixels at the network's scale get fewer steps, in proportion, down to this share."""
_SCORES_WEIGHT = 0.5


@dataclass(frozen=True)
class ObjectSettings:
    """For the estimate, two networks each learn from half of the folds. One of them then learns from all."""

    steps: tuple[int, int]
    """On each half, and then on everything."""
    changes: tuple[Change, ...] | None = None
    """What the crops may show. None takes the changes that validation kept."""
    widths: tuple[tuple[int, ...], ...] = ((16,), (32,), (48,), (64, 64), (64,))

    def fit(
        self,
        data: TrainingSet,
        held_out: Sequence[HeldOut],
        marginals: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> FittedDecoder:
        statistics = ObjectStatistics.of(data.statistics.covering(_COUNTED_PATCHES))
        zoom, count = statistics.zoom(), data.statistics.counts.shape[1]
        images, folds, crowds = _read_images(data, zoom, rng)
        plain = [one.image for one in images]
        inputs = plain[0].pixels.shape[2], sum(layer.shape[2] for layer in plain[0].tokens)
        decoder = ObjectDecoder(
            PixelNetwork((UNet.random(*inputs, count + 2, self.widths, rng),), zoom, *data.reader.tone),
            countable=np.bincount(statistics.labels, minlength=count) > 0,
            min_sizes=statistics.min_sizes(count),
            grouping=Grouping(),
            # The CRF closes the gaps in a crowd, so it has a say in the foreground only for external scores.
            foreground_weight=_SCORES_WEIGHT if data.statistics.patches[0].sample.external_scores else 0,
        )
        changes = data.changes if self.changes is None else self.changes
        cropper = Cropper(decoder.network, changes, log_zoom=_LOG_ZOOM)
        crops = partial(ObjectCrops, cropper, inverts=statistics.has_both_polarities())
        effort = np.clip(sum(image.mask.size for image in plain) / _AMPLE_PIXELS, _LEAST_EFFORT, 1)
        half_steps, steps = (math.ceil(effort * most) for most in self.steps)

        by_fold: list[ObjectDecoder] = []
        for half in split_in_halves(plain, folds, count) if data.reader.folds.total > 1 else ():
            own = [one._replace(image=image) for one, image in zip(images, half, strict=True)]
            by_fold.append(
                _trained(decoder, [crops(own)] * _BATCH, half_steps, "Learning from half the objects", rng)
            )
        batch = [crops(images)] * (_BATCH - 1) + [crops(crowds)]
        decoder = _trained(by_fold[0] if by_fold else decoder, batch, steps, "Learning objects", rng)
        return FittedDecoder(_looking_closer(decoder) if zoom < 1 else decoder, tuple(by_fold))


def _looking_closer(decoder: ObjectDecoder) -> ObjectDecoder:
    """A decoder that shrinks its images, made to find objects down to half as wide."""
    closer = min(2 * decoder.network.zoom, 1)
    sizes = tuple(math.ceil(size * (decoder.network.zoom / closer) ** 2) for size in decoder.min_sizes)
    return replace(decoder, closer_look=CloserLook(closer), min_sizes=sizes)


def _trained(
    start: ObjectDecoder, batch: Sequence[ObjectCrops], steps: int, title: str, rng: np.random.Generator
) -> ObjectDecoder:
    """A copy of `start` that has learned, at each step, from one crop of each in the `batch`."""
    decoder = deepcopy(start)
    descent = Descent(decoder.network.members[0], object_gradients, steps)
    for _ in track(range(steps), title, steps):
        descent.step([crops.draw(rng) for crops in batch])
    return decoder


def _read_images(
    data: TrainingSet, zoom: float, rng: np.random.Generator
) -> tuple[Sequence[ObjectImage], Sequence[np.ndarray], Sequence[ObjectImage]]:
    """A bounded number of patches at this zoom, each one's map of folds, and crowded parts of some."""
    numbers = cover_classes(data.statistics.counts, data.statistics.areas * zoom**2, _MOST_PIXELS, rng)
    read, jobs = partial(_read_image, data.reader, zoom), data.jobs(0, numbers, rng)
    images, folds = zip(*map_tasks(read, jobs, "Reading objects", portable=True), strict=True)
    occupied = [number for number, image in zip(numbers, images, strict=True) if len(image.centres)]
    jobs = data.jobs(0, np.tile(rng.permutation(occupied), 2)[:_MOST_CROWDS], rng)
    return images, folds, list(map_tasks(partial(_read_crowd, data.reader, zoom), jobs, portable=True))


def _read_image(reader: PatchReader, zoom: float, job: PatchJob) -> tuple[ObjectImage, np.ndarray]:
    image, folds = read_image(reader, zoom, job)
    objects, is_whole = _read_outlined(job.patch)
    return ObjectImage.of(image, resize_labels(objects, image.mask.shape), is_whole), folds


def _read_crowd(reader: PatchReader, zoom: float, job: PatchJob) -> ObjectImage:
    """A square around one of a patch's objects, crowded with copies."""
    found, (objects, is_whole) = reader.read_pixels(job), _read_outlined(job.patch)
    side = round(_CROWD_SIDE / zoom)
    corner = (job.rng.choice(np.argwhere(objects)) - side // 2).clip(
        0, np.subtract(objects.shape, side).clip(0)
    )
    at = tuple(map(slice, corner, corner + side, strict=True))
    crowd = crowded(
        LabelledImage(found.scaling.apply(found.pixels[at]), found.mask[at], objects[at]), is_whole, job.rng
    )
    maps = reader.extractor.dense_maps(crowd.pixels, found.scaling.of_scaled())
    assert maps is not None
    pixels = at_zoom(crowd.pixels, zoom)
    image = TrainingImage(pixels, maps.tokens, resize_labels(crowd.mask, pixels.shape[:2]))
    is_whole = np.concatenate([is_whole, np.ones(crowd.objects.max(), bool)])
    return ObjectImage.of(image, resize_labels(crowd.objects, image.mask.shape), is_whole)


def _read_outlined(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """A patch's objects, and for each number whether its outline is known all round. That of 0 is."""
    objects, unlabelled = read_objects(patch), patch.sample.read_mask(patch.tile.window) == UNLABELLED
    return objects, np.append(True, outline_lengths(objects, unlabelled)[1:] == 0)
