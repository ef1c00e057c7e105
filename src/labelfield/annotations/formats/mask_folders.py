"""Images with a mask file each: in folders of their own, or side by side."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.annotations.class_lists import ClassList, find_class_list
from labelfield.annotations.dataset import Dataset, read_labelled
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import (
    distinguishing_words,
    file_stem,
    fold,
    mask_preference,
    masks_among,
)
from labelfield.annotations.files.pairing import ImageFinder, Pair, note_unlabelled_images, paired
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.masks.objects import object_keys
from labelfield.annotations.masks.opening import MaskedImage, open_all_masked, open_masked
from labelfield.annotations.masks.parts import parts_dataset
from labelfield.annotations.masks.reading import mask_dataset
from labelfield.annotations.masks.scan import MaskScan
from labelfield.annotations.options import Options
from labelfield.annotations.slices import join_slice_folders
from labelfield.classes import UNLABELLED
from labelfield.errors import option
from labelfield.images.listing import is_slice_folder
from labelfield.images.names import JPEG_SUFFIXES, stem_of, suffix_of

_ZARR_GROUPS = ("zarr.json", ".zgroup")
_PHOTOGRAPH_SUFFIXES = (*JPEG_SUFFIXES, ".tif", ".tiff")


def find(index: FileIndex) -> list[Path]:
    """The files that are masks by their folder, by their name beside an image, or as an OME-Zarr's labels."""
    files = index.pictures(index.label_files)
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

    zarrs = (image for image in index.images if suffix_of(image).endswith(".zarr"))
    inside = [one.parent for zarr in zarrs for name in _ZARR_GROUPS for one in zarr.glob(f"labels/*/{name}")]
    return [file for file in files if file in images and is_beside_its_image(file)] or sorted(inside)


def read(index: FileIndex, masks: list[Path]) -> Dataset:
    diagnostics, options, splits = index.diagnostics, index.options, Splits(index, "Segmentation")
    pairs = _one_kind(index, _pair(index, masks))
    rows = [(pair, splits.of(pair.label, pair.image)) for pair in pairs]
    chosen = paired(index, choose_split(index, rows), once=False)
    note_unlabelled_images(index, chosen, spare=[*masks, *(pair.image for pair in pairs)])
    listed = find_class_list(index, chosen[0].label)
    _check_one_list(index, chosen, listed)
    found = open_all_masked(_with_stems(chosen), options, diagnostics, "Reading masks")
    if not found:
        diagnostics.stop_if_problems()
    # In a small split, each image may happen to have a mask of only one class.
    if _share_images(chosen) or (_share_images(pairs) and all(len(row.scan.keys) <= 2 for row in found)):
        diagnostics.stop_if_problems()
        dataset = parts_dataset(index, found, listed)
    else:
        others = []
        if options.ignored.is_given or not _is_plainly_listed([row.scan for row in found], listed):
            rest = sorted({pair for pair in pairs if pair.image}.difference(chosen))
            others = [row.scan for row in open_all_masked(_with_stems(rest), options, Diagnostics())]
        dataset = _with_object_files(index, mask_dataset(found, listed, options, diagnostics, others), found)
    return join_slice_folders(index, dataset)


def _pair(index: FileIndex, masks: list[Path]) -> list[Pair]:
    images = set(index.images).difference(masks)
    if images.issuperset(mask.parent.parent for mask in masks):
        return [Pair(mask, mask.parent.parent) for mask in masks]
    pairs, folders = ImageFinder(index, sorted(images)).pair(masks), [*{image.parent for image in images}]
    is_lone = len(masks) == len(folders) == 1 and not pairs[0].image
    if is_lone and is_slice_folder(folders[0], index.options.axes):
        return [Pair(masks[0], folders[0])]
    return pairs


def _share_images(pairs: list[Pair]) -> bool:
    images = [pair.image for pair in pairs if pair.image]
    return len(set(images)) < len(images)


def _one_kind(index: FileIndex, pairs: list[Pair]) -> list[Pair]:
    """Where two folders label the same images, such as masks/ and scribbles/, keep the likelier."""
    if all(distinguishing_words([name], []) for name in {index.role_folder(pair.label) for pair in pairs}):
        return pairs  # Each folder names a class, as crack_masks/ does.
    kinds = defaultdict(list)
    for pair in pairs:
        kinds[mask_preference(index.role_folder(pair.label))].append(pair)
    kept: list[Pair] = []
    for _, kind in sorted(kinds.items()):
        if {pair.image for pair in kept if pair.image}.isdisjoint(pair.image for pair in kind):
            kept += kind
        else:
            folder, unless = index.role_folder(kind[0].label), option("labels")
            index.diagnostics.decide(f"{folder}/ labels the same images again and is not read ({unless})")
    return kept


def _check_one_list(index: FileIndex, pairs: list[Pair], listed: ClassList | None) -> None:
    for mask in list({pair.label.parent: pair.label for pair in pairs}.values())[1:]:
        other = find_class_list(index, mask)
        if listed and other and other.entries != listed.entries:
            index.diagnostics.problem(other.origin, f"it lists {some(other.names)}, unlike {listed.origin}")


def _is_plainly_listed(scans: list[MaskScan], listed: ClassList | None) -> bool:
    keys = {key for scan in scans for key in scan.keys} - {UNLABELLED}
    return listed is not None and len(keys) > 1 and keys <= {entry.value for entry in listed.entries}


def _with_stems(pairs: list[Pair]) -> list[tuple[str, Path, Path]]:
    return [(stem_of(pair.image), pair.image, pair.label) for pair in pairs if pair.image]


def _with_object_files(index: FileIndex, dataset: Dataset, rows: list[MaskedImage]) -> Dataset:
    """Add the numbered masks in a folder beside the class masks', as `predict`, exports and VOC have them."""
    folders = ("objects", "SegmentationObject") if index.options.kind else ("objects",)
    numbered = (file for file in index.label_files if file.parent.name in folders)
    own = {(file.parent.parent, file_stem(file)): file for file in numbered}
    masks = (row.scan.source.path or Path() for row in rows)
    files = [own.get((mask.parent.parent, file_stem(mask))) for mask in masks]
    if index.options.kind == "masks" or None in files or len(set(files)) < len(files):
        return dataset
    samples = []
    for sample, file in zip(dataset.samples, filter(None, files), strict=True):
        for row in open_masked(sample.stem, sample.image, file, Options(), index.diagnostics):
            keys = object_keys(row.scan)
            objects = row.scan.reader(dict(zip(keys, keys, strict=True)), np.int32(0))
            samples.append(replace(sample, objects=partial(read_labelled, objects, sample.read_mask)))
    unless = option("kind", "masks")
    index.diagnostics.decide(f"objects come from the numbered masks ({unless} for classes alone)")
    return replace(dataset, samples=tuple(samples), kind="objects")
