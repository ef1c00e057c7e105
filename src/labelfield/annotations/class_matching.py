"""Renumber a dataset's classes to agree with a model's."""

from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Dataset, MaskReader, Sample, read_labelled
from labelfield.annotations.diagnostics import some
from labelfield.annotations.options import parse_value, spell_value
from labelfield.classes import UNLABELLED, Classes
from labelfield.errors import InputError
from labelfield.images.tiles import Window
from labelfield.runtime.progress import notices


def match_classes(dataset: Dataset, classes: Classes) -> Dataset:
    """The dataset with the indices of `classes`, matched by name.

    Where one side has no names, mask values or colours are matched instead. The labels of a class that
    `classes` lacks are dropped, with a warning.
    """
    if dataset.classes.names == classes.names:
        return replace(dataset, classes=classes)
    indices = _matches(dataset.classes, classes)
    own = dataset.classes.names
    unknown = [name for name, index in zip(own, indices, strict=True) if index == UNLABELLED]
    if len(unknown) == len(own):
        theirs = some(classes.names, 20)
        raise InputError(f"the data's classes ({some(own, 20)}) are none of the model's ({theirs})")
    if unknown:
        notices.warning("The model has no class %s, so those labels are left out", some(unknown, 20))
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(indices)] = indices
    return replace(dataset, classes=classes, samples=tuple(_renumber(one, table) for one in dataset.samples))


def _matches(found: Classes, wanted: Classes) -> list[int]:
    own, theirs = list(found.names), list(wanted.names)
    if _is_unnamed(found) != _is_unnamed(wanted):
        in_colours = (own if _is_unnamed(found) else theirs)[0].startswith("#")
        own, theirs = _mask_values(found, in_colours), _mask_values(wanted, in_colours)
    index_of = {name.casefold(): index for index, name in enumerate(theirs)}
    index_of |= {name: index for index, name in enumerate(theirs)}
    return [index_of.get(name, index_of.get(name.casefold(), UNLABELLED)) for name in own]


def _is_unnamed(classes: Classes) -> bool:
    return all(parse_value(name) is not None for name in classes.names)


def _mask_values(classes: Classes, in_colours: bool) -> list[str]:
    values = classes.colours if in_colours else classes.values or range(len(classes))
    return list(classes.names if _is_unnamed(classes) or not values else map(spell_value, values))


def _renumber(sample: Sample, table: np.ndarray) -> Sample:
    renumbered = (box._replace(label=int(table[box.label])) for box in sample.boxes)
    boxes = tuple(box for box in renumbered if box.label != UNLABELLED)
    mask = sample.mask and partial(_read_renumbered, sample.mask, table)
    objects = mask and sample.objects and partial(read_labelled, sample.objects, mask)
    return replace(sample, boxes=boxes, mask=mask, objects=objects)


def _read_renumbered(mask: MaskReader, table: np.ndarray, window: Window | None) -> np.ndarray:
    return table.take(mask(window))
