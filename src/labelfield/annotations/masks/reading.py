"""From scanned masks to samples, as classes or as numbered objects."""

from collections.abc import Sequence
from dataclasses import replace

from labelfield.annotations.class_lists import ClassList
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.masks.classes import classify, folder_of
from labelfield.annotations.masks.objects import judge_values, numbered_sample, object_keys, with_pieces
from labelfield.annotations.masks.opening import MaskedImage
from labelfield.annotations.masks.scan import MaskScan
from labelfield.annotations.masks.values import is_jpeg
from labelfield.annotations.options import Options
from labelfield.classes import BACKGROUND, BINARY_NAMES, Classes, is_background
from labelfield.errors import InputError, option


def mask_dataset(
    rows: Sequence[MaskedImage],
    listed: ClassList | None,
    options: Options,
    diagnostics: Diagnostics,
    other_splits: Sequence[MaskScan] = (),
) -> Dataset:
    """The masks of `other_splits` help to decide what a value means, so that it means the same in each."""
    scans = [*(row.scan for row in rows), *other_splits]
    if are_numbered(scans, listed, options):
        diagnostics.decide(f"each mask value is an object ({option('kind', 'masks')} for classes)")
        diagnostics.stop_if_problems()
        return numbered_dataset(rows, listed, options)
    classes, labels = classify(scans, listed, options, diagnostics)
    samples = [row.scan.sample(row.stem, row.image, table) for row, table in zip(rows, labels, strict=False)]
    dataset = Dataset(tuple(samples), classes, "masks")
    if options.kind != "objects":
        return dataset
    diagnostics.decide("the masks hold classes, so each connected piece is an object")
    return pieces_dataset(dataset)


def are_numbered(scans: Sequence[MaskScan], listed: ClassList | None, options: Options) -> bool:
    """Whether the masks' values number objects. Raises InputError if that is in doubt."""
    if options.kind == "masks" or (options.binary and not options.kind) or any(map(is_jpeg, scans)):
        return False
    values = {key for scan in scans for key in object_keys(scan)}
    if listed and (values <= {entry.value for entry in listed.entries} or _gives_colours(listed, scans)):
        return False
    if options.kind == "objects":
        return len(values) > 1
    if 0 in options.ignored.values or (listed and len(listed.entries) > 2):
        return False
    verdict = judge_values(scans)
    if verdict == "doubtful" and not listed and options.undrawn != "unlabelled":
        raise InputError(
            f"{folder_of(scans)}: each of the masks' {len(values)} values is one piece, so they could be "
            f"objects or classes; say which with {option('kind', 'objects')} or {option('kind', 'masks')} "
            f"(and {option('ignore', 0)} for scribbles), or name the classes"
        )
    return verdict != "classes"


def numbered_dataset(rows: Sequence[MaskedImage], listed: ClassList | None, options: Options) -> Dataset:
    names = listed.names if listed else list(BINARY_NAMES)
    if listed and len(names) > 2:
        raise InputError(f"{listed.origin}: it names {len(names)} classes, but numbered masks give no class")
    samples = tuple(numbered_sample(row.scan, row.stem, row.image, options) for row in rows)
    return Dataset(samples, Classes(tuple([BACKGROUND, *names][-2:])), "objects")


def pieces_dataset(dataset: Dataset) -> Dataset:
    """Class masks as objects. The background is the class of that name, or else the first."""
    background = next((at for at, name in enumerate(dataset.classes.names) if is_background(name)), 0)
    samples = tuple(one if one.objects else with_pieces(one, background) for one in dataset.samples)
    return replace(dataset, samples=samples, kind="objects")


def _gives_colours(listed: ClassList, scans: Sequence[MaskScan]) -> bool:
    return any(scan.is_rgb for scan in scans) and any(entry.colour for entry in listed.entries)
