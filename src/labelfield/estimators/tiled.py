"""Label an image of any size, a tile at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

from labelfield.data.source import ImageSource
from labelfield.data.tiles import Tile, Window, cut_tiles
from labelfield.models.labelling import Labelling, PixelLabeller
from labelfield.runtime.tasks import map_tasks


def label_image(
    model: PixelLabeller,
    source: ImageSource,
    *,
    scores: Sequence[ImageSource] = (),
    probabilities: bool = False,
) -> Labelling:
    """The labelling of a whole image, in memory."""
    parts = label_tiles(model, source, scores=scores, probabilities=probabilities)
    if not is_tiled(model, source):
        [(_, whole)] = parts
        return whole
    whole = Labelling.blank(source.shape, len(model.classes), probabilities)
    for core, part in parts:
        whole.labels[core.slices] = part.labels
        if whole.probabilities is not None:
            whole.probabilities[core.slices] = part.probabilities
    return whole


def label_tiles(
    model: PixelLabeller,
    source: ImageSource,
    *,
    scores: Sequence[ImageSource] = (),
    probabilities: bool = False,
) -> Iterator[tuple[Window, Labelling]]:
    """Yield windows that cover the image, row by row, each with its labelling."""
    model.check(source)
    tiles = cut_tiles(source.shape, model.tile_side, model.tile_margin)
    task = partial(_label_tile, model, source, tuple(scores), probabilities)
    return map_tasks(task, tiles, "Labelling tiles" if len(tiles) > 1 else None, portable=True)


def is_tiled(model: PixelLabeller, source: ImageSource) -> bool:
    return max(source.shape[:2]) > model.tile_side


def _label_tile(
    model: PixelLabeller, source: ImageSource, scores: Sequence[ImageSource], probabilities: bool, tile: Tile
) -> tuple[Window, Labelling]:
    if tile.core == source.bounds:
        return tile.core, model.label(source, scores=scores, probabilities=probabilities)
    if _is_empty(source, tile.core):
        return tile.core, Labelling.blank(tile.core.shape, len(model.classes), probabilities)
    labels, shares = model.label(source, tile.window, scores=scores, probabilities=probabilities)
    core = tile.core_in_window
    return tile.core, Labelling(labels[core], None if shares is None else shares[core])


def _is_empty(source: ImageSource, window: Window) -> bool:
    if source.nodata is None and source.dtype.kind != "f":
        return False
    missing = source.missing(source.read(window))
    return missing is not None and bool(missing.all())
