"""Images with masks or boxes that a Python caller gives directly, as arrays or paths."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from labelfield.annotations.class_lists import ClassList, Entry
from labelfield.annotations.dataset import Box, Dataset, Sample
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.naming import natural_order
from labelfield.annotations.image_checks import check_whole, finish_samples, size_of, with_equal_bands
from labelfield.annotations.masks.reading import (
    MaskedImage,
    are_numbered,
    mask_dataset,
    numbered_dataset,
    pieces_dataset,
)
from labelfield.annotations.masks.scan import MaskScan, scan_mask
from labelfield.annotations.options import Options
from labelfield.classes import MAX_CLASSES, UNLABELLED, Classes, clean_name
from labelfield.errors import InputError
from labelfield.images.opening import open_image
from labelfield.images.source import ArraySource, ImageSource
from labelfield.runtime.tasks import map_tasks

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
    images, labels = _as_lists(images, labels, "boxes" if options.kind == "boxes" else "masks")
    diagnostics = Diagnostics()
    opened = list(map_tasks(partial(_open, diagnostics), list(enumerate(images))))
    sources = with_equal_bands([image for image in opened if image], diagnostics)
    diagnostics.stop_if_problems()
    stems = [image.path.stem if image.path else str(index) for index, image in enumerate(sources)]
    if options.kind == "boxes":
        classes, samples = _with_boxes(stems, sources, labels, classes, diagnostics)
        return Dataset(finish_samples(samples), classes, "boxes")
    dataset = _with_masks(stems, sources, labels, classes, options, diagnostics)
    if all(sample.labelled == () for sample in dataset.samples):
        raise InputError(f"the masks hold no labels: every pixel is {UNLABELLED}")
    return replace(dataset, samples=finish_samples(dataset.samples))


def _as_lists(images: Any, labels: Any, kind: str) -> tuple[list[Any], list[Any]]:
    if labels is None or isinstance(images, Dataset):
        raise InputError(f"give images with their {kind}, or else only a data set or its path")
    is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
    if kind == "masks" and getattr(images, "ndim", 0) == 3:
        # Height x width x bands has a flat mask; a pile of grey images has a pile of masks.
        is_pile = isinstance(labels, list | tuple | np.ndarray) and len(labels) == len(images) > 0
        is_batch = is_pile and np.shape(labels[0]) == images.shape[1:] and images.shape[2] > _MAX_COLOUR_BANDS
    if not is_batch:
        return [images], [labels]
    if isinstance(labels, str | os.PathLike) or len(images) != len(labels) or not len(images):
        count = 1 if isinstance(labels, str | os.PathLike) else len(labels)
        raise InputError(f"expected one or more images and {kind} for each, got {len(images)} and {count}")
    return list(images), list(labels)


def _open(diagnostics: Diagnostics, numbered: tuple[int, Any]) -> ImageSource | None:
    name = f"image {numbered[0]}"
    with diagnostics.reading(name):
        image = open_image(numbered[1], name)
        check_whole(image)
        return image
    return None


def _with_masks(
    stems: list[str],
    images: list[ImageSource],
    masks: list[Any],
    classes: Classes | None,
    options: Options,
    diagnostics: Diagnostics,
) -> Dataset:
    def scan(index: int) -> MaskScan | None:
        mask, name = masks[index], f"mask {index}"
        with diagnostics.reading(name):
            if np.ma.is_masked(mask):
                mask = np.where(mask.mask, np.nan, mask.data)
            is_file = isinstance(mask, str | os.PathLike | ImageSource)
            source = open_image(mask, raw=True) if is_file else ArraySource(np.asarray(mask), name)
            if not is_file and source.shape[2] != 1:
                raise ValueError(f"expected class numbers as height x width, got shape {source.shape}")
            return scan_mask(source, images[index])
        return None

    scans = list(filter(None, map_tasks(scan, range(len(masks)))))
    diagnostics.stop_if_problems()
    rows, listed = list(map(MaskedImage, stems, images, scans)), None
    if classes is not None:
        values, colours = classes.values or range(len(classes)), classes.colours or [None] * len(classes)
        listed = ClassList("the model", tuple(map(Entry, classes.names, values, colours)))
    if all(scan.source.path for scan in scans):  # Mask files follow the same rules as in a folder.
        dataset = mask_dataset(rows, listed, options, diagnostics)
    elif are_numbered(scans, listed, options):
        dataset = numbered_dataset(rows, listed, options)
    else:
        samples = (row.scan.sample(row.stem, row.image, {key: key for key in row.scan.keys}) for row in rows)
        classes = _check_indices(scans, classes, diagnostics)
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
            cause = (
                f"it holds {some(wrong)}; classes go from 0 to {count - 1}, and {UNLABELLED} is unlabelled"
            )
            diagnostics.problem(scan.source.name, cause)
    keys = {key for scan in scans for key in scan.keys}
    if classes is None and keys == {0, UNLABELLED}:
        diagnostics.problem(
            "masks", f"{UNLABELLED} means unlabelled, which leaves one class; for two, give mask > 0"
        )
    diagnostics.stop_if_problems()
    return classes or Classes(tuple(map(str, range(max(keys - {UNLABELLED}, default=0) + 1))))


def _with_boxes(
    stems: list[str],
    images: list[ImageSource],
    boxes: list[Any],
    classes: Classes | None,
    diagnostics: Diagnostics,
) -> tuple[Classes, list[Sample]]:
    parsed = []
    for image, given in zip(images, boxes, strict=True):
        with diagnostics.reading(f"boxes of {image.name}"):
            parsed.append([_parse_box(box, image) for box in given])
    diagnostics.stop_if_problems()
    used = {label for rows in parsed for label, _ in rows}
    classes = classes or _box_classes(used)
    index_of: dict[str | int, int] = {
        key: index for index, name in enumerate(classes.names) for key in (name, index)
    }
    if unknown := used - index_of.keys():
        raise InputError(f"boxes: {some(sorted(map(repr, unknown)))} is not among {some(classes.names, 20)}")
    return classes, [
        Sample(stem, image, boxes=tuple(Box(index_of[label], *sides) for label, sides in rows))
        for stem, image, rows in zip(stems, images, parsed, strict=True)
    ]


def _parse_box(box: Any, image: ImageSource) -> tuple[str | int, tuple[float, float, float, float]]:
    if isinstance(box, str | Real) or len(box) != 5:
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
