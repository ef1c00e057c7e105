"""Background for objects that were drawn one by one, on an image that is otherwise unlabelled."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Window
from labelfield.models.mixture.statistics import Patch, count_labels_by_tile
from labelfield.models.objects.statistics import ObjectStatistics, outline_lengths, read_objects
from labelfield.outputs.objects import background_of

_TILE_SIDE, _PROBED_PATCHES = 1024, 16
_RING, _THINNEST_RING = 0.3, 2
"""The ring's width, as a share of a typical object's, and at the least in pixels."""


def with_surroundings(dataset: Dataset) -> Dataset:
    """Label a ring around each object as background, if most of the outlines meet unlabelled pixels.

    An outline says that the object ends there. Where instead a part of the image was labelled throughout,
    few outlines meet unlabelled pixels, and those are cuts.
    """
    patches = count_labels_by_tile(dataset, _TILE_SIDE).spread(_PROBED_PATCHES)
    unknown, whole = np.sum([_outlines(patch) for patch in patches], axis=0)
    if not (background := background_of(dataset.classes)) or 2 * unknown <= whole:
        return dataset
    width = max(round(_RING * np.median(ObjectStatistics.of(patches).widths)), _THINNEST_RING)
    samples = (
        replace(
            sample,
            mask=partial(_read_with_rings, sample, width, background[0]),
            labelled=sample.labelled and tuple(window.grown(width) for window in sample.labelled),
        )
        for sample in dataset.samples
    )
    return replace(dataset, samples=tuple(samples))


def _outlines(patch: Patch) -> tuple[float, float]:
    """The length of the outlines that meet unlabelled pixels, and of all that meet no other object."""
    objects, unlabelled = read_objects(patch), patch.sample.read_mask(patch.tile.window) == UNLABELLED
    return outline_lengths(objects, unlabelled)[1:].sum(), outline_lengths(objects, objects == 0)[1:].sum()


def _read_with_rings(sample: Sample, width: int, background: int, window: Window | None) -> np.ndarray:
    window = window or sample.image.bounds
    wide = window.grown(width).overlap(sample.image.bounds)
    near = scipy.ndimage.maximum_filter(sample.read_objects(wide) > 0, 2 * width + 1)[
        window.within(wide).slices
    ]
    mask = sample.read_mask(window)
    return np.where(near & (mask == UNLABELLED), np.uint8(background), mask)
