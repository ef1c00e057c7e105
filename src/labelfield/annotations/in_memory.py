"""Images with masks or boxes that a Python caller gives directly, as arrays or paths."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.annotations.class_lists import ClassList, Entry
from labelfield.annotations.dataset import Box, Dataset, Sample
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.naming import natural_order
from labelfield.annotations.image_checks import finish_samples, open_checked, size_of, with_equal_bands
from labelfield.annotations.masks.opening import open_all_masked
from labelfield.annotations.masks.reading import are_numbered, mask_dataset, numbered_dataset, pieces_dataset
from labelfield.annotations.masks.scan import MaskScan
from labelfield.annotations.options import Options
from labelfield.classes import MAX_CLASSES, UNLABELLED, Classes, clean_name
from labelfield.errors import InputError
from labelfield.images.names import stem_of
from labelfield.images.source import ImageSource

_MAX_COLOUR_BANDS = 4


def as_classes(classes: Classes | Sequence[str]) -> Classes:
    if isinstance(classes, Classes):
        return classes
    try:
        names = tuple(clean_name(str(name)) for name in classes)
    except ValueError as error:
        raise InputError(f"classes: {error}") from error
    if isinstance(classes, str) or not 0 < len(set(names)) == len(names) <= MAX_CLASSES:
        raise InputError(f"classes: expected a list of 1 to {MAX_CLASSES} different names, got {classes!r}")
    return Classes(names)


def from_lists(images: Any, labels: Any, classes: Classes | None, options: Options) -> Dataset:
    images, labels = _as_lists(images, labels, options)
    stems = [_stem(image) or str(place) for place, image in enumerate(images)]
    read = _with_boxes if options.kind == "boxes" else _with_masks
    dataset = read(stems, images, labels, classes, options)
    if all(sample.labelled == () for sample in dataset.samples):
        raise InputError(f"the masks hold no labels: every pixel is {UNLABELLED}")
    return replace(dataset, samples=finish_samples(dataset.samples))


def _as_lists(images: Any, labels: Any, options: Options) -> tuple[list[Any], list[Any]]:
    kind, rank = "boxes" if options.kind == "boxes" else "masks", getattr(images, "ndim", 0)
    if labels is None or isinstance(images, Dataset):
        raise InputError(f"give images with their {kind}, or else only a data set or its path")
    is_batch = isinstance(images, list | tuple) or (rank == 4 and not options.axes)
    if kind == "masks" and rank == 3 and not options.axes:
        # Height x width x bands has a flat mask; a pile of grey images has a pile of masks.
        is_sequence = isinstance(labels, list | tuple) or getattr(labels, "ndim", 0) > 0
        is_pile = is_sequence and len(labels) == len(images) > 0
        is_batch = is_pile and np.shape(labels[0]) == images.shape[1:] and images.shape[2] > _MAX_COLOUR_BANDS
    if not is_batch:
        return [images], [labels]
    is_list = hasattr(labels, "__len__") and not isinstance(labels, str)
    if not is_list or len(images) != len(labels) or not len(images):
        count = len(labels) if is_list else 1
        raise InputError(f"expected one or more images and {kind} for each, got {len(images)} and {count}")
    return list(images), list(labels)


def _stem(image: Any) -> str | None:
    path = image.path if isinstance(image, ImageSource) else image
    return stem_of(Path(path)) if isinstance(path, str | os.PathLike) else None


def _with_masks(
    stems: list[str], images: list[Any], masks: list[Any], classes: Classes | None, options: Options
) -> Dataset:
    diagnostics = Diagnostics()
    rows = open_all_masked(list(zip(stems, images, masks, strict=True)), options, diagnostics)
    scans, listed = [row.scan for row in rows], None
    for source in (scan.source for scan in scans if not scan.source.path and scan.source.bands != 1):
        cause = f"expected class numbers as height x width, got shape {source.shape}"
        diagnostics.problem(source.name, cause)
    diagnostics.stop_if_problems()
    if classes is not None:
        values, colours = classes.values or range(len(classes)), classes.colours or [None] * len(classes)
        listed = ClassList("the model", tuple(map(Entry, classes.names, values, colours, strict=True)))
    if options.binary or all(scan.source.path for scan in scans):  # The same rules as in a folder.
        dataset = mask_dataset(rows, listed, options, diagnostics)
    elif are_numbered(scans, listed, options):
        dataset = numbered_dataset(rows, listed, options)
    else:
        classes = _check_indices(scans, classes, diagnostics)
        labels = {key: key for key in range(len(classes)) if key not in options.ignored.values}
        samples = (row.scan.sample(row.stem, row.image, labels) for row in rows)
        dataset = Dataset(tuple(samples), classes, "masks")
        dataset = pieces_dataset(dataset) if options.kind == "objects" else dataset
    if classes is not None and dataset.classes.names != classes.names:
        found = some(dataset.classes.names)
        raise InputError(f"the masks hold {found}, which cannot be paired with {some(classes.names)}")
    return replace(dataset, classes=classes or dataset.classes)


def _check_indices(scans: list[MaskScan], classes: Classes | None, diagnostics: Diagnostics) -> Classes:
    """An array's values are class indices as they stand, so that predictions come back in its terms."""
    count = MAX_CLASSES if classes is None else len(classes)
    for scan in scans:
        if wrong := sorted(key for key in scan.keys if key != UNLABELLED and not 0 <= key < count):
            allowed = f"classes go from 0 to {count - 1}, and {UNLABELLED} is unlabelled"
            diagnostics.problem(scan.source.name, f"it holds {some(wrong)}; {allowed}")
    keys = {key for scan in scans for key in scan.keys}
    if classes is None and keys == {0, UNLABELLED}:
        diagnostics.problem("masks", "255 means unlabelled, which leaves one class; for two, give mask > 0")
    diagnostics.stop_if_problems()
    return classes or Classes(tuple(map(str, range(max(keys - {UNLABELLED}, default=0) + 1))))


def _with_boxes(
    stems: list[str], given: list[Any], boxes: list[Any], classes: Classes | None, options: Options
) -> Dataset:
    diagnostics, images, parsed = Diagnostics(), [], []
    for stem, one, own in zip(stems, given, boxes, strict=True):
        with diagnostics.reading(f"boxes of image {stem}"):
            images.append(image := open_checked(one, options, f"image {stem}"))
            if len(image.grid) != 2 or not isinstance(own, Iterable):
                raise ValueError("expected a 2-D image and a list of (class, x0, y0, x1, y1)")
            parsed.append([_parse_box(box, image) for box in own])
    images = with_equal_bands(images, diagnostics)
    diagnostics.stop_if_problems()
    used = {label for rows in parsed for label, _ in rows}
    classes = classes or _box_classes(used)
    index_of: dict[object, int] = {key: at for at, name in enumerate(classes.names) for key in (name, at)}
    if unknown := used - index_of.keys():
        raise InputError(f"boxes: {some(sorted(map(repr, unknown)))} is not among {some(classes.names, 20)}")
    samples = tuple(
        Sample(stem, image, boxes=tuple(Box(index_of[label], *sides) for label, sides in rows))
        for stem, image, rows in zip(stems, images, parsed, strict=True)
    )
    return Dataset(samples, classes, "boxes")


def _parse_box(box: Any, image: ImageSource) -> tuple[str | int, tuple[float, float, float, float]]:
    is_row = isinstance(box, list | tuple | np.ndarray) and len(box) == 5
    if not (is_row and all(isinstance(part, str | Real) for part in box)):
        raise ValueError(f"expected a list of (class, x0, y0, x1, y1), found {box!r} in it")
    label, (height, width, _) = box[0], image.shape
    if not isinstance(label, str) and not (label >= 0 and float(label).is_integer()):
        raise ValueError(f"a class is a name or an index, not {label!r}")
    x0, y0, x1, y1 = sides = [float(side) for side in box[1:]]
    x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    if not all(map(math.isfinite, sides)) or x1 <= x0 or y1 <= y0 or (x1 - x0) * (y1 - y0) < 1:
        raise ValueError(f"x0, y0, x1, y1 = {some(sides)} covers no pixel of the {size_of(image.grid)} image")
    return clean_name(label) if isinstance(label, str) else int(label), (x0, y0, x1, y1)


def _box_classes(used: set[str | int]) -> Classes:
    names = [label for label in used if isinstance(label, str)]
    if not used or 0 < len(names) < len(used):
        raise InputError("boxes: expected at least one, with classes that are all names or all indices")
    count = len(names) or max(map(int, used)) + 1
    if count > MAX_CLASSES:
        raise InputError(f"boxes: {count} classes; the limit is {MAX_CLASSES}")
    return Classes(tuple(sorted(names, key=natural_order) or map(str, range(count))))
