"""The labelled parts of the training volumes, as models that did not learn from them see them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Window, cut_tiles
from labelfield.learning.sampling import cover_classes
from labelfield.models.mixture.crf.model import Field
from labelfield.models.mixture.features.graph import SuperpixelGraph
from labelfield.models.mixture.training import Fitted
from labelfield.models.mixture.unary.fitting import FittedUnary
from labelfield.models.mixture.volume.keys import Depth, Slices
from labelfield.models.mixture.volume.sections import located

_WIDEST, _DEEPEST = 512, 64
_MOST_VOXELS = 2**24


class Piece(NamedTuple):
    """A window on some consecutive labelled slices."""

    slices: Slices
    labelled: range
    mask: np.ndarray
    """(slices, H, W) uint8."""
    folds: np.ndarray
    """(H, W) uint8: the same in every slice."""


def labelled_pieces(fitted: Fitted, depth: Depth, rng: np.random.Generator) -> list[Piece]:
    """Pieces that hold every class, and a bounded number of voxels."""
    model, statistics, unary = fitted.model, fitted.data.statistics, fitted.unaries
    assert unary is not None
    places: dict[tuple[object, ...], tuple[int, range]] = {}
    counts: dict[tuple[object, ...], np.ndarray] = {}
    for number, (section, tile) in enumerate(patches := located(statistics)):
        runs = (section.run[one.core.slices[0]] for one in cut_tiles([len(section.run)], _DEEPEST))
        labelled = next(run for run in runs if section.index in run)
        key = (id(section.volume), section.axis, tile, labelled)
        places[key], counts[key] = (number, labelled), counts.get(key, 0) + statistics.counts[number]
    found = list(places.values())
    costs = np.array([len(run) * math.prod(statistics.patches[at].tile.core.shape) for at, run in found])

    pieces = []
    for chosen in cover_classes(np.array(list(counts.values())), costs, _MOST_VOXELS, rng):
        number, labelled = found[chosen]
        section, tile = patches[number]
        volume, own_depth = section.volume, replace(depth, axis=section.axis)
        all_folds = fitted.data.reader.folds.of(number, tile.window.shape)[tile.core_in_window]
        for part, _ in cut_tiles(tile.core.shape, _WIDEST):
            face, folds = Window(*np.add(part, tile.core.start * 2).tolist()), all_folds[part.slices]
            scorer = partial(_score_held_out, unary, folds)
            slices = Slices(model, own_depth, volume, face, section.distance, model.scaling, scorer, True)
            window = slices.window(labelled)
            mask = volume.read_mask(window).copy()
            if (missing := volume.image.missing(volume.image.read(window), window)) is not None:
                mask[missing] = UNLABELLED
            if (mask != UNLABELLED).any():
                pieces.append(Piece(slices, labelled, np.moveaxis(mask, section.axis, 0), folds))
    return pieces


def some_of(
    pieces: list[Piece], costs: Sequence[float], budget: float, rng: np.random.Generator
) -> list[Piece]:
    """Pieces that hold every class, and whose `costs` come to about `budget`."""
    counts = count_classes(piece.mask for piece in pieces)
    return [pieces[at] for at in cover_classes(counts, np.array(costs), budget, rng)]


def count_classes(masks: Iterable[np.ndarray]) -> np.ndarray:
    """(masks, 255): the pixels of each class."""
    return np.array([np.bincount(mask.ravel(), minlength=256)[:UNLABELLED] for mask in masks])


def _score_held_out(
    unary: FittedUnary, folds: np.ndarray, graph: SuperpixelGraph, external_scores: Sequence[np.ndarray]
) -> Field:
    return unary.apply_held_out(graph, external_scores, graph.superpixels.at_centres(folds))
