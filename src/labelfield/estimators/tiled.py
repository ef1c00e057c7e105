"""Label an image of any size, a tile at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from labelfield.data.source import ImageSource
from labelfield.data.tiles import Tile, Window, cut_tiles
from labelfield.models.labelling import Labelling, PixelLabeller
from labelfield.runtime.tasks import map_tasks


class Part(NamedTuple):
    """The labelling of one window of one slice."""

    slice_index: int
    window: Window
    labelling: Labelling


def label_image(
    model: PixelLabeller,
    source: ImageSource,
    *,
    scores: Sequence[ImageSource] = (),
    probabilities: bool = False,
) -> Labelling:
    """The labelling of a whole image, in memory."""
    model.check(source)
    parts = label_parts(model, [source], scores=scores, probabilities=probabilities)
    if len(cut_tiles(source.shape, model.tile_side)) == 1:
        [only] = parts
        return only.labelling
    whole = Labelling.blank(source.shape, len(model.classes), probabilities)
    for _, window, part in parts:
        whole.labels[window.slices] = part.labels
        if whole.probabilities is not None:
            whole.probabilities[window.slices] = part.probabilities
    return whole


def label_parts(
    model: PixelLabeller,
    slices: Sequence[ImageSource],
    *,
    scores: Sequence[ImageSource] = (),
    probabilities: bool = False,
) -> Iterator[Part]:
    """Yield parts that cover slices of one size, slice by slice and row by row."""
    tiles = cut_tiles(slices[0].shape, model.tile_side, model.tile_margin)
    items = list(product(range(len(slices)), tiles))
    task = partial(_label_tile, model, slices, scores, probabilities)
    return map_tasks(task, items, "Labelling tiles" if len(items) > 1 else None, portable=True)


def _label_tile(
    model: PixelLabeller,
    slices: Sequence[ImageSource],
    scores: Sequence[ImageSource],
    probabilities: bool,
    item: tuple[int, Tile],
) -> Part:
    index, tile = item
    source = slices[index]
    if tile.core == source.bounds:
        return Part(index, tile.core, model.label(source, scores=scores, probabilities=probabilities))
    if _is_empty(source, tile.core):
        return Part(index, tile.core, Labelling.blank(tile.core.shape, len(model.classes), probabilities))
    labels, shares = model.label(source, tile.window, scores=scores, probabilities=probabilities)
    core = tile.core_in_window
    return Part(index, tile.core, Labelling(labels[core], None if shares is None else shares[core]))


def _is_empty(source: ImageSource, window: Window) -> bool:
    if source.nodata is None and source.dtype.kind != "f":
        return False
    missing = source.missing(source.read(window))
    return missing is not None and bool(missing.all())
