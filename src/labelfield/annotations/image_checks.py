"""Open the images of a data set, and check that they are whole and can be used together."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.annotations.dataset import MaskReader, Sample
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.options import Options
from labelfield.classes import UNLABELLED
from labelfield.images.names import suffix_of
from labelfield.images.opening import ImageLike, open_image
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.images.views import with_bands
from labelfield.outputs.names import distinct_stems

_JPEG_END, _PNG_END = b"\xff\xd9", b"IEND\xaeB`\x82"
_SMALL_PIXELS = 2**20


def check_whole(image: ImageSource) -> None:
    """Raise InputError if the image's file was cut short, decoding as little of it as possible."""
    if image.path is None or not image.path.is_file():
        return
    with image.path.open("rb") as stream:
        stream.seek(-len(_PNG_END), os.SEEK_END)
        if stream.read().endswith((_JPEG_END, _PNG_END)):
            return
    last = Window(*(side - 1 for side in image.grid), *image.grid)
    image.read(None if math.prod(image.grid) <= _SMALL_PIXELS else last)


def open_checked(image: ImageLike, options: Options, name: str = "image") -> ImageSource:
    source = open_image(image, name, axes=options.axes, spacing=options.given_spacing)
    check_whole(source)
    return source


def size_of(grid: tuple[int, ...]) -> str:
    """Width x height, and x depth for a volume."""
    return " x ".join(map(str, reversed(grid)))


def finish_samples(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """The samples with distinct stems, and with no labels where an image has no measurement.

    Volumes among images become their labelled slices.
    """
    if len({len(sample.image.grid) for sample in samples}) > 1:
        samples = [plane for sample in samples for plane in sample.planes()]
    return tuple(map(_finished, samples, _distinct_stems(samples), strict=True))


def with_equal_bands(images: list[ImageSource], diagnostics: Diagnostics) -> list[ImageSource]:
    """The images read with one number of bands. Any that cannot be is a problem."""
    counts = [bands for bands, _ in Counter(image.bands for image in images).most_common()]
    if len(counts) <= 1:
        return images
    for bands in counts:
        converted = [with_bands(image, bands) for image in images]
        if all(image.bands == bands for image in converted):
            changed = f"{bands} bands, like the rest: {sum(image.bands != bands for image in images)}"
            diagnostics.decide(f"grey images or images with alpha are read with {changed}")
            return converted
    usual = next(image for image in images if image.bands == counts[0])
    for image in images:
        if with_bands(image, counts[0]).bands != counts[0]:
            diagnostics.problem(image.name, f"it has {image.bands} bands, but {usual.name} has {counts[0]}")
    return images


def _distinct_stems(samples: Sequence[Sample]) -> list[str]:
    """A stem is not always its file's: each frame of a series has its own."""
    if len({sample.stem.casefold() for sample in samples}) == len(samples):
        return [sample.stem for sample in samples]
    files = [sample.image.path or Path("array.npy") for sample in samples]
    pairs = zip(samples, files, strict=True)
    return distinct_stems([file.with_name(sample.stem + suffix_of(file)) for sample, file in pairs])


def _finished(sample: Sample, stem: str) -> Sample:
    if not sample.image.may_have_gaps:
        return replace(sample, stem=stem)
    mask = sample.mask and partial(_read_measured, sample.mask, sample.image, UNLABELLED)
    objects = sample.objects and partial(_read_measured, sample.objects, sample.image, 0)
    return replace(sample, stem=stem, mask=mask, objects=objects)


def _read_measured(read: MaskReader, image: ImageSource, blank: int, window: Window | None) -> np.ndarray:
    numbers, missing = read(window), image.missing(image.read(window), window)
    return numbers if missing is None else np.where(missing, blank, numbers)
