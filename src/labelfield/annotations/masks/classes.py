"""Decide which values of a set of masks are which classes, and which are unlabelled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from labelfield.annotations.class_lists import ClassList
from labelfield.annotations.class_names import in_order
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.masks.objects import MAX_UNNAMED_CLASSES
from labelfield.annotations.masks.scan import MaskScan
from labelfield.annotations.masks.values import is_indexed, mask_values
from labelfield.annotations.options import MaskValue, Options, parse_value, spell_value
from labelfield.classes import BINARY_NAMES, IGNORE_NAME, UNLABELLED, Classes, Colour, is_background
from labelfield.errors import option

Names = dict[MaskValue, str]

_ZEROS = (0, (0, 0, 0))
_SCRIBBLE_ZERO_SHARE = 0.9
# Closer than this, evenly spaced values are more likely ids than grey levels chosen to be seen.
_MIN_LEVEL_STEP = 10
_FEW_STRAYS = 16


def classify(
    scans: Sequence[MaskScan], listed: ClassList | None, options: Options, diagnostics: Diagnostics
) -> tuple[Classes, list[dict[int, int]]]:
    """The classes of the masks taken together, and for each mask the class index of each labelled key."""
    masks = _Masks(scans, listed, options, diagnostics)
    if masks.are_black_and_white():
        names = masks.thresholded_names(options.binary)
    else:
        names = masks.binary_names() if options.binary else masks.class_names()
    ignored = options.ignored.names
    if unknown := sorted(word for word in ignored - {*names.values()} if parse_value(word) is None):
        diagnostics.problem(option("ignore", some(unknown)), "this is not a class, value or #rrggbb colour")
    names = {value: name for value, name in names.items() if name not in (*ignored, IGNORE_NAME)}
    names = {value: name for value, name in names.items() if not masks.is_ignored(value)}
    if unlabelled := [spell_value(value) for value in masks.counts if value not in names]:
        diagnostics.decide(f"mask value {some(unlabelled)} is unlabelled ({option('ignore')} changes that)")
    first_values = {name: value for value, name in reversed(names.items())}
    order = in_order(names.values(), listed.origin if listed else masks.folder, diagnostics)
    index_of = {value: order[name] for value, name in names.items()}
    labels = [{key: index_of[own[key]] for key in own if own[key] in names} for own in masks.values]
    return masks.describe({name: first_values[name] for name in order}), labels


class _Masks:
    """The values of all the masks, with their numbers of pixels and of runs, and ways to name them."""

    def __init__(
        self, scans: Sequence[MaskScan], listed: ClassList | None, options: Options, diagnostics: Diagnostics
    ) -> None:
        self.scans, self.listed, self.diagnostics, self.ignored = scans, listed, diagnostics, options.ignored
        self.folder = folder_of(scans)
        self.entries = listed.entries if listed else ()
        listed_colours = {entry.colour for entry in self.entries if entry.colour}
        self.values = mask_values(scans, listed_colours, diagnostics)
        counts: Counter[MaskValue] = Counter()
        self.runs: Counter[MaskValue] = Counter()
        for scan, found in zip(scans, self.values, strict=True):
            for key, value in found.items():
                counts[value] += scan.counts[key]
                self.runs[value] += scan.runs[key]
        self.counts = dict(sorted(counts.items()))
        self.are_colours = any(isinstance(value, tuple) for value in counts)
        self.white = 2**16 - 1 if 2**16 - 1 in counts else 255

    def is_ignored(self, value: MaskValue) -> bool:
        return value in self.ignored.values or (value in _ZEROS and 0 in self.ignored.values)

    def _refuse(self, cause: str) -> None:
        self.diagnostics.problem(self.folder, cause)

    def are_black_and_white(self) -> bool:
        """Whether the masks are 0 and white but for blurred edges or stray greys. White is then a class."""
        white, listed = self.white, {entry.value for entry in self.entries}
        greys = [value for value in self.counts if isinstance(value, int) and 0 < value < white]
        if len(greys) + 2 != len(self.counts) or not {0, white} <= self.counts.keys():
            return False
        if listed.issuperset(greys) or self.is_ignored(white) or all(map(self.is_ignored, greys)):
            return False
        pixels, least = sum(self.counts[grey] for grey in greys), min(self.counts[0], self.counts[white])
        run_length = pixels / sum(self.runs[grey] for grey in greys)
        if greys[-1] < white / 8:  # These may be rare classes, with white for unlabelled.
            is_rare = pixels < least / 50 and self.counts[white] < 5 * self.counts[0]
            return is_rare and (run_length < 1.5 or pixels <= _FEW_STRAYS)
        is_rare = pixels < least / (100 if _are_levels(list(self.counts), white) else 10)
        return (is_rare and run_length < 8) or (len(greys) > 2 and run_length < 3 < self._run_length(white))

    def thresholded_names(self, is_binary: bool) -> Names:
        if not is_binary and len(self.entries) != 2:
            self._refuse(
                f"the masks are black and white, with blurred edges or stray greys; threshold them with "
                f"{option('binary', True)}, or use {option('ignore', self.white)} if the greys are classes"
            )
        middle, (off, on) = (self.white + 1) // 2, self._two_names()
        self.diagnostics.decide(f"the masks are black and white, and their greys are thresholded at {middle}")
        values = (0, self.white, *self.counts)
        return {value: on if isinstance(value, int) and value >= middle else off for value in values}

    def _run_length(self, value: MaskValue) -> float:
        return self.counts[value] / self.runs[value]

    def _two_names(self) -> Sequence[str]:
        return self.listed.names if self.listed and len(self.entries) == 2 else BINARY_NAMES

    def binary_names(self) -> Names:
        off, on = self._two_names()
        named = [entry for entry in self.entries if is_background(entry.name)]
        listed = (entry.colour if self.are_colours else entry.value for entry in named)
        zero = next((value for value in listed if value in self.counts), None) or _ZEROS[self.are_colours]
        if zero and is_background(on):
            off, on = on, off
        # Among many values, 255 is one more object, or the white that blurred edges lead up to.
        keeps_255 = self._is_255_a_class() or len(self.counts) > MAX_UNNAMED_CLASSES
        objects = [value for value in self.counts if value != zero and (value != UNLABELLED or keeps_255)]
        if zero not in self.counts and sum(not self.is_ignored(value) for value in objects) > 1:
            self._refuse(
                f"{option('binary', True)} needs a background, and the masks hold no 0 or black, only "
                f"{some(map(spell_value, objects))}; leave it out, or name a background in a class list"
            )
        return {zero: off} | dict.fromkeys(objects, on)

    def class_names(self) -> Names:
        values = [value for value in self.counts if value != UNLABELLED or self._is_255_a_class()]
        wanted = [value for value in values if not self.is_ignored(value)]
        if self.listed and (names := self._listed_names(values, wanted)):
            self.diagnostics.decide(f"class names come from {self.listed.origin}")
            return names
        self._check_unnamed(wanted)
        self.diagnostics.decide(
            f"each mask {'colour' if self.are_colours else 'value'} is a class "
            f"({option('kind', 'objects')} if it marks one object)"
        )
        indices = [value for value in wanted if isinstance(value, int) and value < UNLABELLED]
        if indices and indices == wanted and all(map(is_indexed, self.scans)) and not _are_levels(values):
            wanted = list(range(indices[-1] + 1))
        return {value: spell_value(value) for value in wanted}

    def describe(self, values: dict[str, MaskValue]) -> Classes:
        """The classes with these first values, and whatever colours the list or the masks give them."""
        shown: dict[MaskValue, Colour] = {one: one for one in values.values() if isinstance(one, tuple)}
        palette = next((scan.source.palette for scan in self.scans if is_indexed(scan)), None)
        if palette is not None:
            shown |= {index: (red, green, blue) for index, (red, green, blue) in enumerate(palette.tolist())}
        listed = {entry.name: entry.colour for entry in self.entries}
        colours = tuple(filter(None, (listed.get(name) or shown.get(values[name]) for name in values)))
        numbers = tuple(value for value in values.values() if isinstance(value, int))
        return Classes(tuple(values), colours if len(set(colours)) == len(values) else None, numbers or None)

    def _is_255_a_class(self) -> bool:
        is_listed = any(entry.value == UNLABELLED for entry in self.entries)
        return is_listed or self.ignored.nothing or _are_levels(list(self.counts))

    def _listed_names(self, values: list[MaskValue], wanted: list[MaskValue]) -> Names | None:
        """Pair the list's names with values; None if the masks are in colours and the list gives none."""
        assert self.listed is not None
        keys = [entry.colour if self.are_colours else entry.value for entry in self.entries]
        pairs = zip(keys, self.listed.names, strict=True)
        names: Names = {key: name for key, name in pairs if key is not None}
        if names.keys() >= set(wanted):
            return names
        is_one_short = keys == list(range(len(keys))) and set(wanted) <= set(range(len(keys) + 1))
        if is_one_short and 0 in self.ignored.values:
            self.diagnostics.decide("the class list names the values from 1 up")
            return dict(enumerate(self.listed.names, 1))
        if not (self.are_colours and names) and (ranked := self._names_by_rank(values, wanted)):
            ranks = (f"{spell_value(value)} is {name}" for value, name in ranked.items())
            self.diagnostics.decide(f"names and values are paired in order: {some(ranks)}")
            return ranked
        if not names:
            self.diagnostics.decide(f"{self.listed.origin} is not used, as it gives no colours")
            return None
        self._report_unlisted(set(wanted) - names.keys())
        return names

    def _names_by_rank(self, values: list[MaskValue], wanted: list[MaskValue]) -> Names | None:
        names = [entry.name for entry in sorted(self.entries, key=lambda entry: entry.value)]
        if len(names) == 1 and len(wanted) == 2 and wanted[0] in _ZEROS:
            names.insert(0, BINARY_NAMES[0])
        for candidates in (wanted, values):
            if len(candidates) == len(names) and (len(names) <= 2 or _are_levels(values, top=values[-1])):
                return dict(zip(candidates, names, strict=True))
        return None

    def _report_unlisted(self, unlisted: set[MaskValue]) -> None:
        assert self.listed is not None
        for scan, found in zip(self.scans, self.values, strict=True):
            if held := sorted(unlisted.intersection(found.values())):
                self.diagnostics.problem(
                    scan.source.name,
                    f"it holds {some(map(spell_value, held))}, beyond the {len(self.entries)} classes of "
                    f"{self.listed.origin}; extend the list, "
                    f"or use {option('ignore')}, {option('binary', True)} or {option('kind', 'objects')}",
                )

    def _check_unnamed(self, wanted: list[MaskValue]) -> None:
        zeros = sum(self.counts.get(zero, 0) for zero in _ZEROS) / max(sum(self.counts.values()), 1)
        if len(wanted) > MAX_UNNAMED_CLASSES:
            self._refuse(
                f"the masks hold {len(wanted)} values, which look like objects' numbers or blurred edges; "
                f"use {option('kind', 'objects')}, or {option('binary', True)} for two classes, "
                "or name the classes in classes.txt"
            )
        elif self.are_colours and sum(self._run_length(value) < 3 for value in wanted) > max(
            4, len(wanted) / 2
        ):
            self._refuse(
                f"most of the masks' {len(wanted)} colours look like blurred edges; save the masks without "
                "anti-aliasing, or name the colours in labelmap.txt"
            )
        elif negative := [value for value in wanted if isinstance(value, int) and value < 0]:
            self._refuse(f"the masks hold {negative[0]}; if it is unlabelled, use {option('ignore')}")
        elif zeros > _SCRIBBLE_ZERO_SHARE and len(wanted) > 2 and not self.ignored.is_given:
            keep: str | int = UNLABELLED if UNLABELLED in self.counts and UNLABELLED not in wanted else "none"
            self._refuse(
                f"0 covers {zeros:.1%} of the masks and has no name; use {option('ignore', 0)} for "
                f"scribbles, or {option('ignore', keep)} if 0 is the background"
            )


def folder_of(scans: Sequence[MaskScan]) -> object:
    """What a message about all the masks calls them."""
    return scans[0].source.path.parent if scans[0].source.path else "masks"


def _are_levels(values: Sequence[MaskValue], top: MaskValue = 255) -> bool:
    """Whether sorted values are grey levels spread evenly up to `top`, from 0 or from the first step."""
    if len(values) < 2 or isinstance(top, tuple) or isinstance(values[0], tuple):
        return False
    even = np.linspace(0, top, len(values) + (values[0] != 0))
    is_even = np.abs(even[-len(values) :] - values).max() <= 1
    return bool(values[-1] == top and even[1] >= _MIN_LEVEL_STEP and is_even)
