"""Images at a model's own scale, where they state a pixel size that differs from the model's."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.errors import InputError, option
from labelfield.images.resampling import Resampled, covering, interpolated, nearest, support
from labelfield.images.spacing import METRES, Spacing
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling, agreeing

_TOLERANCE = 1.15
"""A model copes with pixels this many times larger or smaller than its own, so they are not resampled."""
_LEAST_ZOOM, _MOST_ZOOM = 1 / 16, 8
_LARGEST_TILE = 3072


def at_one_scale(dataset: Dataset) -> tuple[Dataset, Spacing | None]:
    """The data with every image at the median pixel size, and that size; None if any image states none."""
    stated = [image.spacing for sample in dataset.samples if (image := sample.image).spacing]
    if len(stated) < len(dataset) or any(one.unit not in METRES for one in stated):
        return dataset, None
    spacing = sorted(stated, key=lambda one: one.to("m").sizes[-1])[len(stated) // 2].in_plane
    samples = tuple(rescaled(sample, spacing) for sample in dataset.samples)
    unlabelled = []
    for image in dataset.unlabelled:
        with suppress(InputError):  # One at quite another scale, such as an overview, is no reason to stop.
            unlabelled.append(rescaled(Sample("", image), spacing).image)
    return replace(dataset, samples=samples, unlabelled=tuple(unlabelled)), spacing


def rescaled(sample: Sample, spacing: Spacing | None) -> Sample:
    """The sample with pixels of about this height and width. If it has them already, it is itself."""
    image = sample.image
    zooms = image.spacing.ratio(spacing) if image.spacing and spacing else None
    if zooms is None or all(1 / _TOLERANCE < zoom < _TOLERANCE for zoom in zooms):
        return sample
    if not all(_LEAST_ZOOM <= zoom <= _MOST_ZOOM for zoom in zooms):
        raise InputError(
            f"{image.name}: its pixels of {image.spacing} are too unlike the training images' of {spacing}; "
            f"if that size is wrong, give the right one with {option('spacing')}"
        )
    old = image.grid
    new = (*old[:-2], *(max(round(side * zoom), 1) for side, zoom in zip(old[-2:], zooms, strict=True)))
    return replace(
        sample,
        image=Resampled(image, new),
        mask=sample.mask and partial(nearest, sample.mask, old, new),
        objects=sample.objects and partial(nearest, sample.objects, old, new),
        labelled=sample.labelled and tuple(covering(window, old, new) for window in sample.labelled),
        external_scores=tuple(Resampled(scores, new) for scores in sample.external_scores),
    )


@dataclass(frozen=True, kw_only=True)
class RescalingLabeller(Labeller):
    """Labels an image through an `inner` labeller of the same image, `rescaled` to `spacing`."""

    inner: Labeller
    spacing: Spacing | None

    @classmethod
    def around(cls, inner: Labeller, sample: Sample, spacing: Spacing | None) -> Self:
        zooms, sizes = np.divide(inner.sample.image.grid, sample.image.grid), inner.min_object_sizes
        side, margin = (np.ceil(one / zooms).astype(int) for one in (inner.tile_side, inner.tile_margin))
        return cls(
            sample=sample,
            classes=inner.classes,
            tile_side=tuple(side.clip(max=_LARGEST_TILE).tolist()),
            tile_margin=tuple(margin.tolist()),
            min_object_sizes=sizes and tuple(round(size / math.prod(zooms)) for size in sizes),
            finds_objects=inner.finds_objects,
            inner=inner,
            spacing=spacing,
        )

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        image, working = self.sample.image, self.inner.sample.image.grid
        window = window or image.bounds
        seen = support(window, working, image.grid)
        found = self.inner.label(seen, probabilities=True)

        def back(resample: Callable[..., np.ndarray], values: np.ndarray | None) -> np.ndarray:
            assert values is not None
            return resample(lambda part: values[part.within(seen).slices], working, image.grid, window)

        soft = back(interpolated, found.probabilities)
        if found.objects is None:
            labels, objects = soft.argmax(axis=-1).astype(np.uint8), None
        else:  # An object's pixels must keep its class.
            labels, objects = back(nearest, found.labels), back(nearest, found.objects)
            soft = agreeing(soft, labels) if probabilities else soft
        labelling = Labelling(labels, soft if probabilities else None, objects, found.novelty)
        return labelling.without(image.missing(image.read(window), window) if image.may_have_gaps else None)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.inner.rgb(pixels)

    def on(self, sample: Sample) -> Self:
        return replace(self, sample=sample, inner=self.inner.on(rescaled(sample, self.spacing)))
