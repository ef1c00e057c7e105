"""Turn a folder, an annotation file or arrays into a dataset."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelfield.annotations.class_matching import match_classes
from labelfield.annotations.dataset import MAX_UNLABELLED, Dataset, Kind, spread
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.files.index import FileIndex, is_one_file
from labelfield.annotations.files.json_files import check_other_json
from labelfield.annotations.files.naming import labels_among
from labelfield.annotations.files.splits import Splits
from labelfield.annotations.formats import (
    coco,
    cvat,
    fiji,
    ilastik,
    label_studio,
    labelme,
    mask_folders,
    vector,
    voc,
    yolo,
)
from labelfield.annotations.formats.unread import note_unread_images, refuse_misleading, refuse_unread
from labelfield.annotations.image_checks import finish_samples, open_checked
from labelfield.annotations.in_memory import as_classes, from_lists
from labelfield.annotations.masks.reading import pieces_dataset
from labelfield.annotations.options import Format, Options
from labelfield.classes import Classes
from labelfield.errors import InputError, option
from labelfield.images.names import JPEG_SUFFIXES
from labelfield.images.source import ImageSource
from labelfield.images.views import with_bands
from labelfield.runtime.progress import notices

# Each has find(index) and read(index, files). Where data holds several, the first is read.
_READERS: dict[Format, Any] = {
    "masks": mask_folders,
    "coco": coco,
    "labelstudio": label_studio,
    "labelme": labelme,
    "vector": vector,
    "yolo": yolo,
    "voc": voc,
    "cvat": cvat,
    "fiji": fiji,
    "ilastik": ilastik,
}


def load_dataset(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """Read the labelled images in a folder or an annotation file, whose format is recognised.

    The keywords are the command line's data options: `split`, `labels`, `images`, `format`, `kind`, `ignore`,
    `undrawn`, `binary`, `class_field`, `axes` and `spacing`. Pixels stay on disk until they are asked for.
    What was decided or skipped is logged, and an `InputError` lists every problem, one to a line.
    """
    dataset = read_dataset(Path(path), Options(**options))
    split = f"the {dataset.split} split of " if dataset.split else ""
    tool = "" if dataset.format == "masks" else f" as {dataset.format}"
    noun = "volume" if len(dataset.samples[0].image.grid) == 3 else "image"
    count = f"{len(dataset)} {noun}{'s' * (len(dataset) != 1)}"
    notices.info("Read %s%s%s: %s with %s", split, path, tool, count, dataset.kind)
    for decision in dataset.decisions:
        notices.info("Decided: %s", decision)
    for skipped in dataset.skipped:
        notices.warning("Skipped %s", skipped)
    return dataset


def as_dataset(
    images: Any,
    labels: Any = None,
    *,
    kind: Kind | None = None,
    classes: Classes | Sequence[str] | None = None,
    **options: Any,
) -> Dataset:
    """The dataset for what `fit` or `score` was given, numbered by `classes` if there are any.

    That is a dataset, a path to one, or one image or a list of them (arrays or paths) with as many masks
    or lists of boxes. Masks use 255 for unlabelled. A box is (class, x0, y0, x1, y1), by name or index.
    With no `kind`, it is masks or objects, whichever the labels hold. The `options` are `load_dataset`'s.
    """
    known = None if classes is None else as_classes(classes)
    is_path = isinstance(images, str | os.PathLike)
    if isinstance(images, Dataset) and labels is None:
        dataset = images
    elif is_path and (labels is None or (not is_one_file(Path(images)) and Path(images).is_dir())):
        if not isinstance(labels, str | os.PathLike | None):
            raise InputError(f"{images}: with a folder of images, give the labels as a folder or a file")
        dataset = load_dataset(images, labels=labels, kind=kind, **options)
    else:
        return from_lists(images, labels, known, Options(kind=kind, **options))
    if (dataset.kind == "boxes") != (kind == "boxes"):
        name = images if is_path else "the data set"
        raise InputError(f"{name}: it holds {dataset.kind}, but {kind or 'masks'} are needed")
    dataset = pieces_dataset(dataset) if kind == "objects" else replace(dataset, kind=kind or dataset.kind)
    return dataset if known is None else match_classes(dataset, known)


def read_dataset(path: Path, options: Options) -> Dataset:
    """`load_dataset`, without the log."""
    index = FileIndex(path, options)
    diagnostics = index.diagnostics
    with diagnostics.collecting(path):
        name, files = _recognise(index)
        dataset: Dataset = _READERS[name].read(index, files)
    diagnostics.stop_if_problems()
    note_unread_images(index)
    for sample in dataset.samples:
        if sample.labelled == ():
            diagnostics.skip("images with no labelled pixel", sample.stem)
    samples = finish_samples([sample for sample in dataset.samples if sample.labelled != ()])
    if not samples or not dataset.classes.names:
        raise InputError(f"{index.label_root}: no labels: everything in it is unlabelled or ignored")
    return replace(
        dataset,
        samples=samples,
        split=index.split,
        splits=index.splits,
        format=name,
        decisions=diagnostics.decisions,
        skipped=diagnostics.skipped,
        unlabelled=_unlabelled_images(index, dataset, samples[0].image),
    )


def _unlabelled_images(index: FileIndex, dataset: Dataset, like: ImageSource) -> tuple[ImageSource, ...]:
    """They have been reported as skipped, so any that cannot be used is simply left out."""
    images = [sample.image for sample in dataset.samples if sample.labelled == ()]
    if index.unlabelled:
        splits, made = Splits(index), labels_among(index.images)
        files = [file for file in index.unlabelled if not index.split or splits.of(file) <= {index.split}]
        for file in spread([file for file in files if file not in made], MAX_UNLABELLED):
            with Diagnostics().reading(file):
                images.append(with_bands(open_checked(file, index.options), like.bands))
    usable = [image for image in images if (len(image.grid), image.bands) == (len(like.grid), like.bands)]
    return tuple(spread(usable, MAX_UNLABELLED))


def _recognise(index: FileIndex) -> tuple[Format, list[Path]]:
    options = index.options
    configured: Format = "masks" if index.config.masks_dir else "yolo"
    given = options.format or (configured if index.is_config else None)
    names: list[Format] = [given] if given else list(_READERS)
    found = {name: files for name in names if (files := _READERS[name].find(index)) or index.is_config}
    masks = found.get("masks")
    # JPEGs beside annotation files are more likely copies of the photographs.
    if masks and (options.kind == "boxes" or all(mask.suffix.lower() in JPEG_SUFFIXES for mask in masks)):
        found["masks"] = found.pop("masks")
    name = next(iter(found), None)
    if name not in ("masks", "yolo", "voc"):
        check_other_json(index)
    if name is None:
        index.diagnostics.stop_if_problems()
        refuse_unread(index)
        advice = "" if options.labels else f"; if they are in another folder, give it with {option('labels')}"
        raise InputError(f"{index.label_root}: no labels found (looked for {', '.join(names)}){advice}")
    if name == "masks":
        refuse_misleading(index, found[name])
    if name in ("masks", "ilastik") and options.kind == "boxes":
        raise InputError(f"{index.label_root}: it holds masks, but boxes are needed")
    for other in list(found)[1:]:
        index.diagnostics.skip(f"labels in other formats, which {option('format')} would read", other)
    return name, found[name]
