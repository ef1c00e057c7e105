"""A model simple enough to have a known answer, for testing what surrounds the real ones."""

import csv
import os
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from skimage.measure import label as connected_components

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED, Classes, Reliability
from labelfield.errors import InputError
from labelfield.images.source import ArraySource
from labelfield.models.labelling import Labeller, Labelling
from labelfield.runtime.records import stored_as


@stored_as("stand_in")
@dataclass(frozen=True)
class BrightestBand:
    """The class is the band that is brightest within two pixels, or else the one that the scores favour."""

    classes: Classes = Classes(("red", "green", "blue"))  # noqa: RUF009
    tile_side: int = 64
    tile_margin: int = 4
    bands: int = 3
    score_count: int = 0
    fuse: str | None = None
    """A file. The process that manages to delete it dies, on reaching a window below the first row."""

    labels_regions = labels_volumes = False
    reliability = None

    def prepare(self, sample, cache=False):
        if sample.image.bands != self.bands:
            raise InputError(f"{sample.image.name}: wrong bands")
        return BrightestBandLabeller(
            sample=sample,
            classes=self.classes,
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
            model=self,
        )

    def label(self, source, window=None, *, scores=(), probabilities=False):
        if self.fuse and window and window.top > 0:
            self._blow_fuse()
        pixels = source.read(window)
        shares = (
            scores[0].read(window) if scores else maximum_filter(pixels, (5, 5, 1)).astype(np.float32) + 1
        )
        labels = shares.argmax(axis=2).astype(np.uint8)
        if (missing := source.missing(pixels, window)) is not None:
            labels[missing] = UNLABELLED
        return Labelling(labels, shares / shares.sum(axis=2, keepdims=True) if probabilities else None)

    def _blow_fuse(self):
        try:
            os.unlink(self.fuse)  # noqa: PTH108
        except FileNotFoundError:
            return
        os._exit(1)


@dataclass(frozen=True, kw_only=True)
class BrightestBandLabeller(Labeller):
    model: BrightestBand

    def label(self, window=None, probabilities=False):
        sample = self.sample
        return self.model.label(
            sample.image, window, scores=sample.external_scores, probabilities=probabilities
        )

    def rgb(self, pixels):
        return pixels


@stored_as("stand_in_for_objects")
@dataclass(frozen=True)
class NotBlack:
    """Whatever is not black is a cell. Its own objects are the pieces of one grey level that it sees."""

    tile_side: int | tuple[int, ...] = 24
    tile_margin: int | tuple[int, ...] = 4
    labels_volumes: bool = False
    finds_objects: bool = False
    min_object_sizes: tuple[int, ...] | None = (1, 1)

    classes, bands, score_count, labels_regions = Classes(("background", "cell")), 1, 0, False
    reliability = Reliability((np.nan, 1.25), (0.9, 0.5))

    def prepare(self, sample, cache=False):
        return NotBlackLabeller(
            sample=sample,
            classes=self.classes,
            tile_side=self.tile_side,
            tile_margin=self.tile_margin,
            finds_objects=self.finds_objects,
            min_object_sizes=self.min_object_sizes,
        )


class NotBlackLabeller(Labeller):
    def label(self, window=None, probabilities=False):
        grey = self.sample.image.read(window)[..., 0]
        labels = (grey > 0).astype(np.uint8)
        return Labelling(
            labels,
            np.float32([[0.9, 0.1], [0.2, 0.8]])[labels] if probabilities else None,
            connected_components(grey, connectivity=1) if self.finds_objects else None,
            float(grey.mean()) / 100,
        )

    def rgb(self, pixels):
        return pixels.repeat(3, axis=-1).astype(np.uint8)


def prepared(model, source, scores=()):
    return model.prepare(Sample(source.name, source, external_scores=tuple(scores)))


def blotches(height, width, seed=0, bands=3):
    """An 8-bit picture of flat patches, with no zeros."""
    coarse = np.random.default_rng(seed).integers(1, 256, (height // 7 + 1, width // 7 + 1, bands), np.uint8)
    return np.ascontiguousarray(coarse.repeat(7, 0).repeat(7, 1)[:height, :width])


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def process_id(_):
    return os.getpid()


class Raster(ArraySource):
    """An array of two or three axes as a source of one band."""

    def __init__(self, values, spacing=None):
        super().__init__(values[..., None])
        self.spacing = spacing


def blobs(shape, seed=0, scale=2.0):
    """A mask of smooth pieces of all shapes, some with holes, that cover about a third of it."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), scale)
    return noise > 0.4 * noise.std()
