"""Images with a mask file each: in folders of their own, or side by side."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

from labelfield.annotations.class_lists import ClassList, find_class_list
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.index import JPEG_SUFFIXES, FileIndex, is_image
from labelfield.annotations.files.naming import (
    fold,
    mask_preference,
    masks_among,
)
from labelfield.annotations.files.pairing import ImageFinder, Pair, note_unlabelled_images, paired
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.image_checks import check_whole, with_equal_bands
from labelfield.annotations.masks.parts import parts_dataset
from labelfield.annotations.masks.reading import MaskedImage, mask_dataset
from labelfield.annotations.masks.scan import MaskScan, scan_mask
from labelfield.annotations.options import Options
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError, option
from labelfield.images.opening import open_stack
from labelfield.images.source import ImageSource
from labelfield.runtime.tasks import map_tasks

_PHOTOGRAPH_SUFFIXES = (*JPEG_SUFFIXES, ".tif", ".tiff")


def find(index: FileIndex) -> list[Path]:
    """The files that are masks by their folder, or by their name beside an image."""
    files = [file for file in index.label_files if is_image(file)]
    if not files:
        return []
    images = set(index.images)
    if named := [file for file in files if index.role(file) == "masks" and file not in images]:
        return named
    if index.is_apart:
        taken = set(map(os.path.realpath, images))
        return [file for file in files if index.role(file) is None and os.path.realpath(file) not in taken]
    annotated = {fold(file.stem) for file in set(index.label_files).difference(files)}
    photographs = {file.with_suffix("") for file in files if file.suffix.lower() in _PHOTOGRAPH_SUFFIXES}
    by_name = masks_among(images)

    def is_beside_its_image(file: Path) -> bool:
        is_twin = file.suffix.lower() == ".png" and file.with_suffix("") in photographs
        # A photograph called mask_1.jpg has an annotation file of its own.
        return (is_twin or file in by_name) and fold(file.stem) not in annotated

    return [file for file in files if file in images and is_beside_its_image(file)]


def read(index: FileIndex, masks: list[Path]) -> Dataset:
    diagnostics, options, splits = index.diagnostics, index.options, Splits(index, "Segmentation")
    finder = ImageFinder(index, sorted(set(index.images).difference(masks)))
    pairs = _one_kind(index, finder.pair(masks))
    choice = choose_split(index, [(pair, splits.of(*pair)) for pair in pairs])
    chosen = paired(index, choice.items, once=False)
    note_unlabelled_images(index, chosen, spare=[*masks, *(pair.image for pair in pairs)])
    listed = find_class_list(index, chosen[0].label)
    _check_one_list(index, chosen, listed)
    scan = partial(_scan_pair, options=options, diagnostics=diagnostics)
    found = [row for rows in map_tasks(scan, chosen, "Reading masks") for row in rows]
    if not found:
        diagnostics.stop_if_problems()
    images = with_equal_bands([row.image for row in found], diagnostics)
    found = [row._replace(image=image) for row, image in zip(found, images, strict=True)]
    if len({pair.image for pair in chosen}) < len(chosen):
        diagnostics.stop_if_problems()
        dataset = parts_dataset(index, found, listed)
        return replace(dataset, split=choice.split, splits=choice.splits)
    others = []
    if options.ignored.is_given or not _is_plainly_listed([row.scan for row in found], listed):
        rest = sorted({pair for pair in pairs if pair.image}.difference(chosen))
        quietly = partial(_scan_pair, options=options, diagnostics=Diagnostics())
        others = [row.scan for rows in map_tasks(quietly, rest) for row in rows]
    dataset = mask_dataset(found, listed, options, diagnostics, others)
    return replace(dataset, split=choice.split, splits=choice.splits)


def _one_kind(index: FileIndex, pairs: list[Pair]) -> list[Pair]:
    """Where two folders label the same images, such as masks/ and scribbles/, keep the likelier."""
    kinds = defaultdict(list)
    for pair in pairs:
        kinds[mask_preference(index.role_folder(pair.label))].append(pair)
    kept: list[Pair] = []
    for _, kind in sorted(kinds.items()):
        if {pair.image for pair in kept if pair.image}.isdisjoint(pair.image for pair in kind):
            kept += kind
        else:
            folder = index.role_folder(kind[0].label)
            index.diagnostics.decide(
                f"{folder}/ labels the same images again and is not read ({option('labels')})"
            )
    return kept


def _check_one_list(index: FileIndex, pairs: list[Pair], listed: ClassList | None) -> None:
    for mask in list({pair.label.parent: pair.label for pair in pairs}.values())[1:]:
        other = find_class_list(index, mask)
        if listed and other and other.entries != listed.entries:
            index.diagnostics.problem(other.origin, f"it lists {some(other.names)}, unlike {listed.origin}")


def _is_plainly_listed(scans: list[MaskScan], listed: ClassList | None) -> bool:
    keys = {key for scan in scans for key in scan.keys} - {UNLABELLED}
    return listed is not None and len(keys) > 1 and keys <= {entry.value for entry in listed.entries}


def _scan_pair(pair: Pair, options: Options, diagnostics: Diagnostics) -> list[MaskedImage]:
    """One row for an image, or one for each slice of a stack."""
    assert pair.image is not None
    images: tuple[ImageSource, ...] = ()
    with diagnostics.reading(pair.image):
        stack = open_stack(pair.image, axes=options.axes)
        images = stack.slices
        check_whole(images[-1])
    if not images:
        return []
    with diagnostics.reading(pair.label):
        masks = open_stack(pair.label, axes=stack.axes + "YX" if stack.axes else None, raw=True).slices
        if len(masks) != len(images):
            raise InputError(
                f"{pair.label}: it has {len(masks)} slices, but {pair.image} has {len(images)}; "
                f"if those are channels, say so with {option('axes')}"
            )
        for mask in masks:
            if options.ignored.nothing:
                mask.nodata = None
            elif mask.nodata is not None:
                diagnostics.decide(
                    f"unlabelled: the masks' nodata value, {mask.nodata:g} ({option('ignore', 'none')})"
                )
        suffixes = [f"_{number}" for number in range(1, len(images) + 1)] if stack.axes else [""]
        return [
            MaskedImage(pair.image.stem + suffix, image, scan_mask(mask, image))
            for suffix, image, mask in zip(suffixes, images, masks, strict=True)
        ]
    return []
