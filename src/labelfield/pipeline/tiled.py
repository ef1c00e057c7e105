"""Label an image of any size, a tile at a time.

Two tiles see different surroundings, and a straight cut between them would show wherever they disagree.
So across a narrow band at each cut, the probabilities fade from one tile's to the other's.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.tiles import Tile, Window, cut_tiles
from labelfield.models.labelling import Labeller, Labelling
from labelfield.runtime.tasks import map_tasks

_MOST_FADED_VALUES = 2**26
"""With more probabilities than this in a tile, they would take too much memory, and the cuts are plain."""


class Part(NamedTuple):
    """The labelling of one window of one slice."""

    slice_index: int
    window: Window
    labelling: Labelling


class _Share(NamedTuple):
    """One tile's say in a part. If several tiles have a say, its probabilities are weighted."""

    part: Part
    tile_count: int


class _Band(NamedTuple):
    """Some rows or columns, how many tiles have a say in them, and this tile's weights."""

    start: int
    stop: int
    tile_count: int
    weights: np.ndarray


def label_image(labeller: Labeller, probabilities: bool = False) -> Labelling:
    """The labelling of a whole image, in memory."""
    grid, parts = labeller.sample.image.grid, label_parts([labeller], probabilities)
    if max(grid) <= labeller.tile_side:
        [only] = parts
        return only.labelling
    whole = Labelling.blank(grid, len(labeller.classes), probabilities)
    for _, window, part in parts:
        whole.labels[window.slices] = part.labels
        if whole.probabilities is not None:
            whole.probabilities[window.slices] = part.probabilities
    return whole


def label_parts(slices: Sequence[Labeller], probabilities: bool = False) -> Iterator[Part]:
    """Yield parts that cover slices of one size, each pixel once."""
    first = slices[0]
    tiles = cut_tiles(first.sample.image.grid, first.tile_side, first.tile_margin)
    can_fade = len(tiles) > 1 and first.tile_side**2 * len(first.classes) <= _MOST_FADED_VALUES
    reach = min(first.tile_margin // 2, first.tile_side // 4) if can_fade else 0
    items = list(product(range(len(slices)), tiles))
    task = _TileTask(slices, probabilities, reach)
    shares = map_tasks(task, items, "Labelling tiles" if len(items) > 1 else None, portable=True)
    return _merged(chain.from_iterable(shares))


@dataclass(frozen=True)
class _TileTask:
    slices: Sequence[Labeller]
    probabilities: bool
    reach: int
    """How far the fade runs to either side of a cut."""

    def __call__(self, item: tuple[int, Tile]) -> list[_Share]:
        index, (core, window) = item
        height, width, _ = self.slices[index].sample.image.shape
        labelling = self._label(self.slices[index], window)
        labels, probabilities = labelling.labels, labelling.probabilities
        down, across = self._bands(core.top, core.bottom, height), self._bands(core.left, core.right, width)
        shares = []
        for rows, columns in product(down, across):
            cell = Window(rows.start, columns.start, rows.stop, columns.stop)
            inside, tile_count = cell.within(window).slices, rows.tile_count * columns.tile_count
            kept = None
            if probabilities is not None and tile_count > 1:
                kept = probabilities[inside] * np.outer(rows.weights, columns.weights)[..., None]
            elif probabilities is not None and self.probabilities:
                kept = probabilities[inside]
            shares.append(_Share(Part(index, cell, Labelling(labels[inside], kept)), tile_count))
        return shares

    def _label(self, labeller: Labeller, window: Window) -> Labelling:
        source, is_soft = labeller.sample.image, self.probabilities or self.reach > 0
        if source.nodata is not None or source.dtype.kind == "f":
            missing = source.missing(source.read(window), window)
            if missing is not None and missing.all():
                return Labelling.blank(window.shape, len(labeller.classes), is_soft)
        return labeller.label(window, is_soft)

    def _bands(self, start: int, stop: int, length: int) -> list[_Band]:
        """The fade into a core, the stretch that is its alone, and the fade out."""
        before, after = self.reach * (start > 0), self.reach * (stop < length)
        rising = (np.arange(2 * self.reach, dtype=np.float32) + 0.5) / (2 * self.reach)
        bands = [
            _Band(start - before, start + before, 2, rising),
            _Band(start + before, stop - after, 1, np.ones(1, np.float32)),
            _Band(stop - after, stop + after, 2, rising[::-1]),
        ]
        return [band for band in bands if band.start < band.stop]


def _merged(shares: Iterable[_Share]) -> Iterator[Part]:
    waiting: dict[Window, list[np.ndarray]] = {}
    for part, tile_count in shares:
        if tile_count == 1:
            yield part
            continue
        labels, weighted = part.labelling.labels, part.labelling.probabilities
        assert weighted is not None
        waiting.setdefault(part.window, []).append(weighted)
        if len(waiting[part.window]) == tile_count:
            total = np.sum(waiting.pop(part.window), axis=0)
            labels = np.where(labels == UNLABELLED, labels, total.argmax(axis=2).astype(np.uint8))
            yield part._replace(labelling=Labelling(labels, total))
