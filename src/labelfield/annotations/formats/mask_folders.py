"""Images with a mask file each: in folders of their own, or side by side."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from labelfield.annotations.class_lists import ClassList, find_class_list
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.findings import Findings, some
from labelfield.annotations.image_checks import check_whole, with_equal_bands
from labelfield.annotations.mask_classes import classify
from labelfield.annotations.mask_scan import Scan, scan_mask
from labelfield.annotations.naming import (
    fold,
    mask_preference,
    shorter_stems,
    stem_of,
    without_image_affix,
    without_mask_affix,
)
from labelfield.annotations.options import Options
from labelfield.annotations.pairs import Pair, note_unlabelled_images, paired
from labelfield.annotations.splits import Splits, choose_split
from labelfield.annotations.survey import JPEG_SUFFIXES, Survey, by_stem, is_image
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.opening import open_stack
from labelfield.images.source import ImageSource
from labelfield.runtime.tasks import map_tasks


class _Scanned(NamedTuple):
    stem: str
    image: ImageSource
    scan: Scan


def find(survey: Survey) -> list[Path]:
    """The files that are masks by their folder, or by their name beside an image."""
    files = [file for file in survey.label_files if is_image(file)]
    if not files:
        return []
    images = set(survey.images)
    if named := [file for file in files if survey.role(file) == "masks" and file not in images]:
        return named
    if survey.is_apart:
        taken = set(map(os.path.realpath, images))
        return [file for file in files if survey.role(file) is None and os.path.realpath(file) not in taken]
    stems, others = survey.images_by_stem, by_stem(set(survey.label_files).difference(files))
    bare = {without_image_affix(stem) for stem in stems if without_mask_affix(stem) == stem}

    def is_beside_its_image(file: Path) -> bool:
        stem = fold(file.stem)
        if (rest := without_mask_affix(stem)) != stem:
            # A photograph called mask_1.jpg has an annotation file of its own.
            return stem not in others and (rest in stems or without_image_affix(rest) in bare)
        twins = [twin.suffix.lower() for twin in stems[stem] if twin.parent == file.parent]
        return file.suffix.lower() == ".png" and any(suffix in JPEG_SUFFIXES for suffix in twins)

    return [file for file in files if file in images and is_beside_its_image(file)]


def read(survey: Survey, masks: list[Path]) -> Dataset:
    findings, options, splits = survey.findings, survey.options, Splits(survey, "Segmentation")
    pairs = _one_kind(survey, _pair(survey, masks))
    choice = choose_split(survey, [(pair, splits.of(*pair)) for pair in pairs])
    chosen = paired(survey, choice.items)
    note_unlabelled_images(survey, chosen, spare=[*masks, *(pair.image for pair in pairs)])
    listed = find_class_list(survey, chosen[0].label)
    _check_one_list(survey, chosen, listed)
    scan = partial(_scan_pair, options=options, findings=findings)
    found = [row for rows in map_tasks(scan, chosen, "Reading masks") for row in rows]
    scans = [row.scan for row in found]
    if not scans:
        findings.stop_if_problems()
    if options.ignored.is_given or not _is_plainly_listed(scans, listed):
        # What a value means is decided from all the splits, so that it means the same in each.
        rest = sorted({pair for pair in pairs if pair.image}.difference(chosen))
        quietly = partial(_scan_pair, options=options, findings=Findings())
        scans += [row.scan for rows in map_tasks(quietly, rest) for row in rows]
    images = with_equal_bands([row.image for row in found], findings)
    classes, labels = classify(scans, listed, options, findings)
    samples = [
        row.scan.sample(row.stem, image, table)
        for row, image, table in zip(found, images, labels, strict=False)
    ]
    return Dataset(tuple(samples), classes, "masks", choice.split, choice.splits)


def _pair(survey: Survey, masks: list[Path]) -> list[Pair]:
    images = sorted(set(survey.images).difference(masks))
    if survey.label_root.is_file() and survey.image_root.is_file():
        return [Pair(masks[0], survey.image_root)]
    stems = by_stem(images)
    bare: dict[str, list[Path]] = defaultdict(list)
    for stem, group in stems.items():
        bare[without_image_affix(stem)] += group

    def image_of(mask: Path) -> Path | None:
        stem = fold(mask.stem)
        rest = without_mask_affix(stem)
        groups = (stems.get(stem), stems.get(stem_of(rest)), bare.get(without_image_affix(rest)))
        return next(filter(None, (survey.nearest(group, mask) for group in groups if group)), None)

    def image_by_start(mask: Path) -> Path | None:
        return survey.nearest(next(filter(None, map(stems.get, shorter_stems(fold(mask.stem)))), []), mask)

    pairs = [Pair(mask, image_of(mask)) for mask in masks]
    # An ending that is not a known affix, such as CamVid's _L, is only dropped if nothing pairs without.
    return (
        pairs if any(pair.image for pair in pairs) else [Pair(mask, image_by_start(mask)) for mask in masks]
    )


def _one_kind(survey: Survey, pairs: list[Pair]) -> list[Pair]:
    """Where two folders label the same images, such as masks/ and scribbles/, keep the likelier."""
    kinds = defaultdict(list)
    for pair in pairs:
        kinds[survey.role_folder(pair.label)].append(pair)
    kept: list[Pair] = []
    for folder in sorted(kinds, key=mask_preference):
        if {pair.image for pair in kept if pair.image}.isdisjoint(pair.image for pair in kinds[folder]):
            kept += kinds[folder]
        else:
            survey.findings.decide(f"{folder}/ labels the same images again and is not read (--labels)")
    return kept


def _check_one_list(survey: Survey, pairs: list[Pair], listed: ClassList | None) -> None:
    for mask in list({pair.label.parent: pair.label for pair in pairs}.values())[1:]:
        other = find_class_list(survey, mask)
        if listed and other and other.entries != listed.entries:
            survey.findings.problem(other.origin, f"it lists {some(other.names)}, unlike {listed.origin}")


def _is_plainly_listed(scans: list[Scan], listed: ClassList | None) -> bool:
    keys = {key for scan in scans for key in scan.keys} - {UNLABELLED}
    return listed is not None and len(keys) > 1 and keys <= {entry.value for entry in listed.entries}


def _scan_pair(pair: Pair, options: Options, findings: Findings) -> list[_Scanned]:
    """One row for an image, or one for each slice of a stack."""
    assert pair.image is not None
    images: tuple[ImageSource, ...] = ()
    with findings.reading(pair.image):
        stack = open_stack(pair.image, axes=options.axes)
        images = stack.slices
        check_whole(images[-1])
    if not images:
        return []
    with findings.reading(pair.label):
        masks = open_stack(pair.label, axes=stack.axes + "YX" if stack.axes else None, raw=True).slices
        if len(masks) != len(images):
            raise InputError(
                f"{pair.label}: it has {len(masks)} slices, but {pair.image} has {len(images)}; "
                "if those are channels, say so with --axes"
            )
        for mask in masks:
            if options.ignored.nothing:
                mask.nodata = None
            elif mask.nodata is not None:
                findings.decide(f"unlabelled: the masks' nodata value, {mask.nodata:g} (--ignore none)")
        suffixes = [f"_{number}" for number in range(1, len(images) + 1)] if stack.axes else [""]
        return [
            _Scanned(pair.image.stem + suffix, image, scan_mask(mask, image))
            for suffix, image, mask in zip(suffixes, images, masks, strict=True)
        ]
    return []
