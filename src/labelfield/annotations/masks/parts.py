"""Several black and white masks for one image: a file for each class, or for each object."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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
from labelfield.annotations.masks.scan import TRANSPARENT, MaskScan, scan_mask
from labelfield.classes import BACKGROUND, FOREGROUND, UNLABELLED, is_background
from labelfield.errors import InputError, option
from labelfield.images.names import stem_of
from labelfield.images.source import ComputedSource
from labelfield.images.tiles import Window

_MAX_GREY_SHARE, _MOSTLY_WHITE = 0.5, 0.75


class _Part(NamedTuple):
    scan: MaskScan
    keys: list[int]
    """The keys of the pixels on the part."""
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
    white_shares = [_size(row.scan, _light_keys(row)) / row.scan.counts.total() for row in rows]
    are_dark = len(rows_of) < len(rows) and min(white_shares) > _MOSTLY_WHITE
    groups = [[_part(index, row, are_dark) for row in own] for own in rows_of.values()]
    groups = [sorted(parts, key=lambda part: -part.size) for parts in groups]
    firsts = [own[0] for own in rows_of.values()]
    scans = list(map(_scan_overlaid, firsts, groups, strict=True))
    repeat_a_name = any(len({_name(part, False) for part in parts}) < len(parts) for parts in groups)
    probed = [part for part in spread([part for parts in groups for part in parts], 8) if part.size]
    are_single = (is_one_piece(part.scan, part.keys) for part in probed)
    are_objects = repeat_a_name and (options.kind == "objects" or 2 * sum(are_single) > len(probed))
    keeps_numbers = repeat_a_name and not are_objects
    if not are_objects:
        _check_distinct(groups, scans)
    names = order_names({_name(part, keeps_numbers) for parts in groups for part in parts}, listed)
    undrawn = options.undrawn or ("unlabelled" if any(map(is_background, names)) else "background")
    background = next(filter(is_background, names), BACKGROUND)
    names = list(dict.fromkeys([background, *names])) if undrawn == "background" or are_objects else names
    classes, labels = number_classes(index, names, names)
    index.diagnostics.decide(f"each mask is one {'object' if are_objects else 'class'} of its image")
    if are_dark:
        index.diagnostics.decide("every mask is mostly white, so it marks its part in black")
    index.diagnostics.decide(f"pixels in no mask are {undrawn} ({option('undrawn')})")

    def sample(row: MaskedImage, parts: list[_Part], scan: MaskScan) -> Sample:
        table = {number: labels[_name(part, keeps_numbers)] for number, part in enumerate(parts, 1)}
        others = (UNLABELLED, labels.get(background))
        kept = {number: number for number, label in table.items() if label not in others}
        if undrawn == "background":
            table[0] = labels[background]
        found = scan.sample(row.stem, row.image, table)
        return replace(found, objects=scan.reader(kept, np.int32(0))) if are_objects else found

    samples = tuple(map(sample, firsts, groups, scans, strict=True))
    dataset = Dataset(samples, classes, options.kind or ("objects" if are_objects else "masks"))
    return pieces_dataset(dataset) if dataset.kind == "objects" else dataset


def _light_keys(row: MaskedImage) -> list[int]:
    """The keys of a black and white mask that are white, or else that are not transparent."""
    scan = row.scan
    if TRANSPARENT in scan.counts and len(scan.keys) == 1:
        return scan.keys
    levels = {key: max(scan.colour(key)) for key in scan.keys}
    top = max(levels.values(), default=0)
    light = [key for key, level in levels.items() if 2 * level > top]
    greys = [key for key, level in levels.items() if top / 8 < level < top * 7 / 8]
    if _size(scan, greys) > _MAX_GREY_SHARE * _size(scan, light) or (top < 128 and len(levels) > 2):
        raise InputError(
            f"{row.image.name}: it is labelled more than once, and {scan.source.name} is not black and "
            "white; keep one mask"
        )
    return light


def _size(scan: MaskScan, keys: list[int]) -> int:
    return sum(scan.counts[key] for key in keys)


def _part(index: FileIndex, row: MaskedImage, is_dark: bool) -> _Part:
    scan, file, image = row.scan, row.scan.source.path, row.image.path
    assert file is not None and image is not None
    light = set(_light_keys(row))
    keys = sorted(scan.counts.keys() - light if is_dark else light)
    words = distinguishing_words([*index.folders(file), stem_of(file)], [*index.folders(image), image.name])
    read = scan.reader(dict.fromkeys(keys, 1), np.uint8(0))
    return _Part(scan, keys, words, read, _size(scan, keys), scan.blocks_with(keys))


def _name(part: _Part, keeps_numbers: bool) -> str:
    return " ".join(word for word in part.words if keeps_numbers or not word.isdigit()) or FOREGROUND


def _check_distinct(groups: list[list[_Part]], overlaid: list[MaskScan]) -> None:
    """A class that others mostly cover, over all images, is likely a second opinion on the same thing."""
    excess: Counter[str] = Counter()  # Of a class's covered pixels over its visible ones.
    shared = [(parts, scan) for parts, scan in zip(groups, overlaid, strict=True) if len(parts) > 1]
    for parts, scan in shared:
        for number, part in enumerate(parts, 1):
            excess[_name(part, True)] += part.size - 2 * scan.counts[number]
    for parts, scan in shared:
        if any(excess[_name(part, True)] > 0 for part in parts):
            files = some(part.scan.source.name for part in parts)
            raise InputError(
                f"{scan.source.name}: it is labelled more than once, in {files}, which mostly overlap; "
                "keep one, or merge them into one mask of classes"
            )


def _scan_overlaid(row: MaskedImage, parts: list[_Part]) -> MaskScan:
    return scan_mask(ComputedSource(row.image, np.int32, partial(_overlaid, parts)))


def _overlaid(parts: list[_Part], window: Window) -> np.ndarray:
    """The number, from 1, of the last part that covers each pixel."""
    numbers = np.zeros(window.shape, np.int32)
    for number, part in enumerate(parts, 1):
        if any(map(window.meets, part.blocks)):
            numbers[part.read(window) > 0] = number
    return numbers
