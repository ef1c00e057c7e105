"""Several black and white masks for one image: a file for each class, or for each object."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelfield.annotations.class_lists import ClassList
from labelfield.annotations.class_names import number_classes, order_names
from labelfield.annotations.dataset import Dataset, MaskReader, Sample, spread
from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import distinguishing_words
from labelfield.annotations.masks.objects import is_one_piece
from labelfield.annotations.masks.opening import MaskedImage
from labelfield.annotations.masks.reading import pieces_dataset
from labelfield.annotations.masks.scan import MaskScan, scan_mask
from labelfield.classes import BACKGROUND, FOREGROUND, UNLABELLED, is_background
from labelfield.errors import InputError, option
from labelfield.images.names import stem_of
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

_MAX_GREY_SHARE = 0.5


class _Part(NamedTuple):
    file: Path
    words: list[str]
    read: MaskReader
    """Gives 1 on the part and 0 elsewhere."""
    size: int
    blocks: list[Window]


def parts_dataset(index: FileIndex, rows: Sequence[MaskedImage], listed: ClassList | None) -> Dataset:
    """Each mask's class is what its path says beyond its image's. Where parts overlap, the smaller wins."""
    options, rows_of = index.options, defaultdict(list)
    for row in rows:
        rows_of[row.image.path, row.stem].append(row)
    groups = [
        sorted((_part(index, row) for row in own), key=lambda part: -part.size) for own in rows_of.values()
    ]
    repeat_a_name = any(len({_name(part, False) for part in parts}) < len(parts) for parts in groups)
    probed = [row.scan for row in spread(list(rows), 8) if len(row.scan.keys) > 1]
    are_objects = repeat_a_name and (
        options.kind == "objects" or 2 * sum(map(is_one_piece, probed)) > len(probed)
    )
    keeps_numbers = repeat_a_name and not are_objects
    names = order_names({_name(part, keeps_numbers) for parts in groups for part in parts}, listed)
    undrawn = options.undrawn or ("unlabelled" if any(map(is_background, names)) else "background")
    background = next(filter(is_background, names), BACKGROUND)
    names = list(dict.fromkeys([background, *names])) if undrawn == "background" or are_objects else names
    classes, labels = number_classes(index, names, names)
    index.diagnostics.decide(f"each mask is one {'object' if are_objects else 'class'} of its image")
    index.diagnostics.decide(f"pixels in no mask are {undrawn} ({option('undrawn')})")

    def sample(row: MaskedImage, parts: list[_Part]) -> Sample:
        scan = scan_mask(_Overlaid(row.image, parts))
        if not are_objects:
            _check_distinct(row.image, parts, scan)
        table = {number: labels[_name(part, keeps_numbers)] for number, part in enumerate(parts, 1)}
        kept = {
            number: number
            for number, label in table.items()
            if label not in (UNLABELLED, labels.get(background))
        }
        found = scan.sample(
            row.stem, row.image, table | ({0: labels[background]} if undrawn == "background" else {})
        )
        return replace(found, objects=scan.reader(kept, np.int32(0))) if are_objects else found

    samples = tuple(sample(own[0], parts) for own, parts in zip(rows_of.values(), groups, strict=True))
    dataset = Dataset(samples, classes, options.kind or ("objects" if are_objects else "masks"))
    return pieces_dataset(dataset) if dataset.kind == "objects" else dataset


def _part(index: FileIndex, row: MaskedImage) -> _Part:
    scan, file, image = row.scan, row.scan.source.path, row.image.path
    assert file is not None and image is not None
    levels = {key: max(scan.colour(key)) for key in scan.keys}
    top = max(levels.values(), default=0)
    on = {key: 1 for key, level in levels.items() if 2 * level > top}
    size = sum(scan.counts[key] for key in on)
    greys = sum(scan.counts[key] for key, level in levels.items() if top / 8 < level < top * 7 / 8)
    if greys > _MAX_GREY_SHARE * size or (top < 128 and len(levels) > 2):
        raise InputError(
            f"{image}: it is labelled more than once, and {file} is not black and white; keep one mask"
        )
    names = [*index.folders(file), stem_of(file)]
    words = distinguishing_words(names, [*index.folders(image), image.name])
    blocks = [block for block, held in scan.blocks if not on.keys().isdisjoint(held.tolist())]
    return _Part(file, words, scan.reader(on, np.uint8(0)), size, blocks)


def _name(part: _Part, keeps_numbers: bool) -> str:
    return " ".join(word for word in part.words if keeps_numbers or not word.isdigit()) or FOREGROUND


def _check_distinct(image: ImageSource, parts: list[_Part], scan: MaskScan) -> None:
    """A class that others mostly cover is more likely a second opinion on the same thing."""
    if any(2 * scan.counts[number] < part.size for number, part in enumerate(parts, 1)):
        files = some(part.file for part in parts)
        raise InputError(f"{image.name}: it is labelled more than once, in {files}; keep one")


class _Overlaid(ImageSource):
    """A mask with the number, from 1, of the last part that covers each pixel."""

    def __init__(self, image: ImageSource, parts: list[_Part]) -> None:
        self.shape, self.dtype, self._parts = (*image.grid, 1), np.dtype(np.int32), parts
        self.name = image.name

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        numbers = np.zeros(window.shape, self.dtype)
        for number, part in enumerate(self._parts, 1):
            if any(min(window.overlap(block).shape) > 0 for block in part.blocks):
                numbers[part.read(window) > 0] = number
        return numbers[..., None]
