"""Label an image or a volume of any size, a tile at a time.

Two tiles see different surroundings, and a straight cut between them would show wherever they disagree.
So across a narrow band at each cut, the probabilities fade from one tile's to the other's.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Tile, Window, cut_tiles
from labelfield.models.labelling import Labeller, Labelling
from labelfield.pipeline.stitching import Stitcher
from labelfield.runtime.tasks import map_tasks

_MOST_FADED_VALUES = 2**26
"""With more probabilities than this in a tile, they would take too much memory, and the cuts are plain."""
_MOST_WAITING_VALUES = 2**27
"""The fade across the first axis waits for the next layer of tiles. It is narrowed to hold no more."""

Part = tuple[int, Window, Labelling]
"""The index of an image, a window of it, and that window's labelling."""


class _Band(NamedTuple):
    """A stretch of one axis, how many tiles are blended there, and this tile's weights."""

    start: int
    stop: int
    tile_count: int
    weights: np.ndarray


class _Fade(NamedTuple):
    """The weighted sum of some tiles' labellings of one window. A pixel's object comes from one tile."""

    tile_count: Any = 0
    probabilities: Any = 0
    objects: Any = 0

    def plus(self, part: Labelling, weights: np.ndarray) -> _Fade:
        probabilities = self.probabilities + part.probabilities * weights[..., None]
        objects = 0 if part.objects is None else self.objects + part.objects
        return _Fade(self.tile_count + 1, probabilities, objects)

    def labelling(self, last: Labelling) -> Labelling:
        labels = self.probabilities.argmax(axis=-1).astype(np.uint8)
        labels[last.labels == UNLABELLED] = UNLABELLED
        return Labelling(labels, self.probabilities, None if last.objects is None else self.objects)


class Tiling:
    """The labelling of images of one size, such as a stack's slices, as parts that cover each pixel once."""

    def __init__(self, labellers: Sequence[Labeller], probabilities: bool = False) -> None:
        first = labellers[0]
        self._labellers, self._grid = labellers, first.sample.image.grid
        sides = np.broadcast_to(first.tile_side, len(self._grid)).tolist()
        margins = np.broadcast_to(first.tile_margin, len(self._grid)).tolist()
        self._tiles = list(product(range(len(labellers)), cut_tiles(self._grid, sides, margins)))
        self._reaches = _fade_reaches(self._grid, sides, margins, len(first.classes))
        self._stitcher = Stitcher(self._grid, margins)
        self._waiting: dict[Window, _Fade] = {}
        self._is_soft, self._done, self._novelty_sums = probabilities or any(self._reaches), 0, np.zeros(2)

    def __len__(self) -> int:
        """The number of tiles."""
        return len(self._tiles)

    def __iter__(self) -> Iterator[Part]:
        return chain.from_iterable(self.by_tile())

    def by_tile(self) -> Iterator[list[Part]]:
        """For each tile that is left, the parts that it completes."""
        task, left = partial(_label_tile, self._labellers, self._is_soft), self._tiles[self._done :]
        results = map_tasks(task, left, "Labelling tiles" if len(self) > 1 else None, portable=True)
        for labelling, (index, tile) in zip(results, left, strict=True):
            if labelling.novelty is not None:
                measured = np.count_nonzero(labelling.labels[tile.core_in_window] != UNLABELLED)
                self._novelty_sums += (labelling.novelty * measured, measured)
            self._done += 1
            yield [(index, window, part) for window, part in self._parts(tile, labelling)]

    def state(self) -> tuple[Any, ...]:
        """Between two tiles: all that `restore` needs to go on from there."""
        return self._done, self._novelty_sums, [*self._waiting.items()], self._stitcher.state()

    def restore(self, state: tuple[Any, ...]) -> None:
        self._done, self._novelty_sums, waiting, stitched = state
        self._waiting = {Window(*window): _Fade(*fade) for window, fade in waiting}
        self._stitcher.restore(*stitched)

    def novelty(self) -> float | None:
        """Once all the parts have come: the tiles' mean novelty, weighted by their measured pixels."""
        total, area = self._novelty_sums.tolist()
        return total / area if area else None

    def joined(self) -> np.ndarray:
        """Once all the parts have come: for each number in their objects, that of the whole object."""
        return self._stitcher.joined()

    def _parts(self, tile: Tile, labelling: Labelling) -> Iterator[tuple[Window, Labelling]]:
        """The parts that are finished once this tile is added."""
        if labelling.objects is not None:
            own, core = np.zeros(tile.window.shape, np.uint32), tile.core_in_window
            own[core] = self._stitcher.add(tile, labelling.objects)[core]
            labelling = replace(labelling, objects=own)
        for bands in product(
            *map(_bands, tile.core.start, tile.core.stop, self._grid, self._reaches, strict=True)
        ):
            starts, stops, tile_counts, weights = zip(*bands, strict=True)
            window, tile_count = Window(*starts, *stops), math.prod(tile_counts)
            part = labelling.at(window.within(tile.window).slices)
            if tile_count == 1:
                yield window, part
                continue
            fade = self._waiting.pop(window, _Fade()).plus(part, reduce(np.multiply.outer, weights))
            if fade.tile_count == tile_count:
                yield window, fade.labelling(part)
            else:
                self._waiting[window] = fade


def label_image(labeller: Labeller, probabilities: bool = False) -> Labelling:
    """The labelling of a whole image or volume, in memory."""
    return label_images([labeller], probabilities).at(0)


def label_images(labellers: Sequence[Labeller], probabilities: bool = False) -> Labelling:
    """The labellings of images of one size, in memory, along a new first axis."""
    first, tiling = labellers[0], Tiling(labellers, probabilities)
    if len(tiling) == 1:
        [(_, _, only)] = tiling
        return replace(only.at(np.newaxis), novelty=tiling.novelty())
    whole = _blank(first, (len(labellers), *first.sample.image.grid), probabilities)
    for index, window, part in tiling:
        whole.labels[index][window.slices] = part.labels
        if whole.probabilities is not None:
            whole.probabilities[index][window.slices] = part.probabilities
        if whole.objects is not None:
            whole.objects[index][window.slices] = part.objects
    objects = None if whole.objects is None else tiling.joined()[whole.objects]
    return replace(whole, objects=objects, novelty=tiling.novelty())


def _blank(labeller: Labeller, shape: tuple[int, ...], probabilities: bool) -> Labelling:
    blank = Labelling.blank(shape, len(labeller.classes), probabilities)
    return replace(blank, objects=np.zeros(shape, np.int32)) if labeller.finds_objects else blank


def _label_tile(labellers: Sequence[Labeller], probabilities: bool, item: tuple[int, Tile]) -> Labelling:
    index, (_, window) = item
    labeller = labellers[index]
    source = labeller.sample.image
    if source.may_have_gaps:
        missing = source.missing(source.read(window), window)
        if missing is not None and missing.all():
            return _blank(labeller, window.shape, probabilities)
    return labeller.label(window, probabilities)


def _fade_reaches(grid: Sequence[int], sides: list[int], margins: list[int], class_count: int) -> list[int]:
    """How far the fade runs to either side of a cut, along each axis."""
    if math.prod(sides) * class_count > _MOST_FADED_VALUES:
        return [0] * len(grid)
    reaches = [
        min(margin // 2, side // 4) if length > side else 0
        for length, side, margin in zip(grid, sides, margins, strict=True)
    ]
    reaches[0] = min(reaches[0], max(_MOST_WAITING_VALUES // (2 * class_count * math.prod(grid[1:])), 1))
    return reaches


def _bands(start: int, stop: int, length: int, reach: int) -> list[_Band]:
    """The fade into a core, the stretch that is its alone, and the fade out."""
    before, after = reach * (start > 0), reach * (stop < length)
    rising = (np.arange(2 * reach, dtype=np.float32) + 0.5) / (2 * reach)
    bands = [
        _Band(start - before, start + before, 2, rising),
        _Band(start + before, stop - after, 1, np.ones(1, np.float32)),
        _Band(stop - after, stop + after, 2, rising[::-1]),
    ]
    return [band for band in bands if band.start < band.stop]
