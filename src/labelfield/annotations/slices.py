"""Join the labels of separate slices into those of their volume."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window


def volume_sample(stem: str, volume: ImageSource, planes: Mapping[int, Sample]) -> Sample:
    """The class masks of `planes`, each at its z. The other slices are unlabelled."""
    labelled = tuple(
        Window(z, *window.start, z + 1, *window.stop)
        for z, plane in planes.items()
        for window in ((plane.image.bounds,) if plane.labelled is None else plane.labelled)
    )
    return Sample(stem, volume, partial(_read_planes, planes, volume.bounds), labelled=labelled)


def _read_planes(planes: Mapping[int, Sample], whole: Window, window: Window | None) -> np.ndarray:
    window = window or whole
    mask = np.full(window.shape, UNLABELLED, np.uint8)
    for z, plane in enumerate(mask, window.start[0]):
        if z in planes:
            plane[:] = planes[z].read_mask(Window(*window.start[1:], *window.stop[1:]))
    return mask
