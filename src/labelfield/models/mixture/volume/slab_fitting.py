"""Train the network on slabs, and choose how much to trust it and across which axes it reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.resizing import resize_labels
from labelfield.learning.metrics import Agreement, confusion
from labelfield.learning.sampling import cover_classes
from labelfield.learning.unet.network import UNet
from labelfield.learning.unet.training import Example
from labelfield.models.mixture.decoder.crops import Cropper, TrainingImage
from labelfield.models.mixture.decoder.network import PixelNetwork, at_zoom
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings, split_in_halves
from labelfield.models.mixture.training import Fitted
from labelfield.models.mixture.volume.geometry import are_cubes
from labelfield.models.mixture.volume.interpolation import widened
from labelfield.models.mixture.volume.keys import Slices
from labelfield.models.mixture.volume.labeller import key_scores
from labelfield.models.mixture.volume.pieces import Piece, count_classes, some_of
from labelfield.models.mixture.volume.slabs import Block, SlabDecoder
from labelfield.runtime.tasks import map_tasks

_OFFSETS, _FARTHEST = (1, 3, 6), 16
"""A slab's planes lie so many slices from its middle, but no more of the network's pixels than this."""
_MOST_TAUGHT_PIXELS, _MOST_VALIDATED_VOXELS = 5_000_000, 40_000_000
_VALIDATED_DEPTH = 48
_COARSE_PITCH = 13
"""With tokens this far apart, the network reads a smaller image, which has a token to every 8 pixels."""
_LONGER = 2
"""A network that is taught the planes of three axes takes this many times the steps."""
_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 0.9)
_HANDICAP = 0.02
"""About how much mean IoU a network lacks when it is scored, having seen half of the labels, briefly."""
_ALONE = 0.15
"""The share of crops whose neighbours are copies of the middle plane, so that lone images can be labelled."""


@dataclass(frozen=True)
class _SlabCropper(Cropper):
    token_dropout: float = 0.5
    planes: int = 1

    def example(self, image: TrainingImage, centre: np.ndarray, rng: np.random.Generator) -> Example:
        example, order = super().example(image, centre, rng), np.arange(self.planes)
        if rng.random() < _ALONE:
            order[:] = self.planes // 2
        elif "turn" in self.changes and rng.random() < 0.5:
            order = order[::-1]
        by_plane = example.pixels.reshape(self.side, self.side, self.planes, -1)
        return example._replace(pixels=by_plane.take(order, axis=2).reshape(example.pixels.shape))


def fit_slab_decoder(
    fitted: Fitted, pieces: list[Piece], settings: NetworkSettings, pitch: float, rng: np.random.Generator
) -> tuple[SlabDecoder | None, np.ndarray]:
    """The decoder, unless it does not help, and the confusion matrix of the held-out labels.

    Each of two networks learns from half of the folds, is scored on the other half, and then learns from all.
    """
    decoder = _untrained(fitted, pieces, settings, pitch, rng)
    images, folds = _training_images(pieces, decoder, rng)
    # Planes that are smaller than a crop make smaller crops, and more of them.
    stride, longest = decoder.network.members[0].stride, np.median([max(one.mask.shape) for one in images])
    side = min(stride * math.ceil(longest / stride), Cropper.side)
    settings = replace(settings, batch=round(settings.batch * (Cropper.side / side) ** 2))
    cropper = _SlabCropper(decoder.network, fitted.data.changes, side, planes=2 * len(decoder.reaches) + 1)
    halves = split_in_halves(images, folds, len(fitted.model.classes))
    settings.train(cropper, halves, settings.steps[0], rng)

    costs = [len(_validated(piece)) * piece.folds.size for piece in pieces]
    validated = some_of(pieces, costs, _MOST_VALIDATED_VOXELS, rng)
    found = map_tasks(partial(_confusions, fitted, decoder), validated, "Validating in depth")
    tables = np.sum(list(found), axis=0)
    scores = np.array([[Agreement(table).miou for table in row] for row in tables])
    all_axes, best = np.unravel_index(np.argmax(scores + _HANDICAP * np.array(_WEIGHTS)), scores.shape)
    if not best:
        return None, tables[0, 0]
    has_three = any(len(decoder.axes(one.slices.distance, len(one.labelled))) > 1 for one in pieces)
    settings.train(cropper, [images] * 2, settings.steps[1] * (_LONGER if has_three else 1), rng)
    return replace(decoder, weight=_WEIGHTS[best], all_axes=bool(all_axes)), tables[all_axes, best]


def _untrained(
    fitted: Fitted, pieces: list[Piece], settings: NetworkSettings, pitch: float, rng: np.random.Generator
) -> SlabDecoder:
    model, zoom = fitted.model, 1 if pitch < _COARSE_PITCH else 8 / pitch
    context_level = int(np.clip(round(math.log2(pitch * zoom)), 2, 3))
    distance = float(np.median([piece.slices.distance for piece in pieces]))
    unit = max(round(1 / (zoom * distance)), 1) * distance
    offsets = _OFFSETS if model.bands == 1 else _OFFSETS[:1]
    reaches = tuple(unit * offset for offset in offsets if unit * offset * zoom <= _FARTHEST)
    planes = 2 * len(reaches) + 1
    sizes = planes * model.bands, model.extractor.prescaled, len(model.classes)
    members = tuple(UNet.random(*sizes, settings.widths, rng, context_level) for _ in range(2))
    network = PixelNetwork(members, zoom, *(np.tile(values, planes) for values in fitted.data.reader.tone))
    plane_distance = min(0.6 * pieces[0].slices.depth.key_distance, 3 / zoom)
    return SlabDecoder(model.decoder, network, 0, reaches, plane_distance, all_axes=True)


def _training_images(
    pieces: list[Piece], decoder: SlabDecoder, rng: np.random.Generator
) -> tuple[Sequence[TrainingImage], Sequence[np.ndarray]]:
    """The slabs of a bounded number of the labelled planes, and then each one's map of folds."""
    pixels = sum(len(decoder.axes(one.slices.distance, len(one.labelled))) * one.mask.size for one in pieces)
    task = partial(_slabs, decoder, _MOST_TAUGHT_PIXELS / (pixels * decoder.network.zoom**2))
    jobs = list(zip(pieces, rng.spawn(len(pieces)), strict=True))
    images, folds = zip(*chain.from_iterable(map_tasks(task, jobs, "Reading for the decoder")), strict=True)
    return images, folds


def _slabs(
    decoder: SlabDecoder, share: float, job: tuple[Piece, np.random.Generator]
) -> list[tuple[TrainingImage, np.ndarray]]:
    """About a `share` of a piece's planes, at the network's scale, with their maps of folds."""
    (slices, labelled, mask, folds), rng = job
    block, network, found = _read_block(slices, labelled, decoder), decoder.network, []
    for axis in decoder.axes(slices.distance, len(labelled)):
        offsets = decoder.offsets(slices.distance if axis == 0 else 1)
        masks, fold_maps = (np.moveaxis(one, axis, 0) for one in np.broadcast_arrays(mask, folds))
        counts = count_classes(masks)
        usable = np.flatnonzero(counts.any(axis=1))
        for at in usable[cover_classes(counts[usable], np.ones(len(usable)), share * len(usable), rng)]:
            pixels, tokens = block.slab(axis, labelled[at] if axis == 0 else at, offsets)
            pixels = at_zoom(pixels, network.zoom)
            own_mask, own_folds = (
                resize_labels(values[at], pixels.shape[:2]) for values in (masks, fold_maps)
            )
            tokens = decoder.coarsened(tokens, masks.shape[1:])
            found.append((TrainingImage(pixels, [tokens], own_mask), own_folds))
    return found


def _read_block(slices: Slices, wanted: range, decoder: SlabDecoder) -> Block:
    def tokens(index: int) -> np.ndarray:
        maps = slices.model.extractor.dense_maps(slices.read(index)[0], slices.scaling, cache=True)
        return decoder.packed(maps)

    keys = slices.keys(wanted)
    found = dict(zip(keys, map_tasks(tokens, keys), strict=True))
    return Block.read(slices, wanted, decoder.spare(slices.distance), found)


def _validated(piece: Piece) -> range:
    """A piece's slices and, where the voxels are cubes, enough around them for the planes that cut them."""
    spare = max(_VALIDATED_DEPTH - len(piece.labelled), 0) // 2 * are_cubes(piece.slices.distance)
    return widened(piece.labelled, spare, piece.slices.indices)


def _confusions(fitted: Fitted, decoder: SlabDecoder, piece: Piece) -> np.ndarray:
    """(2, weights, L, L): how each weight labels a piece, reading across one axis and across all three."""
    slices, labelled, mask, folds = piece
    count, bases = len(slices.model.classes), fitted.decoders or (decoder.base,)
    assert fitted.unaries is not None
    seen = np.pad(fitted.unaries.seen, [(0, 0), (0, 256 - count)])
    block = _read_block(slices, _validated(piece), decoder)
    tables = np.zeros((2, len(_WEIGHTS), count, count), np.int64)
    for half in np.unique(folds % 2):
        own = (folds % 2 == half) & (mask != UNLABELLED) & ~seen[folds, mask]
        member = replace(decoder, network=replace(decoder.network, members=(decoder.network.members[half],)))
        base, views = key_scores(slices, labelled, bases[half % len(bases)])[0][own], []
        for axis in decoder.axes(slices.distance, len(block.wanted)):
            part = block if axis else block._replace(wanted=labelled)
            scores = np.zeros((len(part.wanted), *folds.shape, count), np.float32)
            member.add_scores(scores, part, axis, 1)
            views.append(scores[labelled.start - part.wanted.start :][: len(labelled)][own])
        for row, scores in zip(tables, (views[0], np.mean(views, axis=0)), strict=True):
            for table, weight in zip(row, _WEIGHTS, strict=True):
                table += confusion(mask[own], ((1 - weight) * base + weight * scores).argmax(axis=1), count)
    return tables
