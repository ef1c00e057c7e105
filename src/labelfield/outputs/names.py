"""A name for each input's outputs that no other input shares."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path


def distinct_stems(paths: Sequence[Path]) -> list[str]:
    """Each path's stem, lengthened by what tells it from others with that stem in any letter case."""
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(path.stem.casefold(), []).append(path)
    taken = {stem for stem, group in groups.items() if len(group) == 1}
    stems = {group[0]: group[0].stem for group in groups.values() if len(group) == 1}
    for group in (group for group in groups.values() if len(group) > 1):
        for path, wanted in zip(group, _qualified(group), strict=True):
            stem, copy = wanted, 1
            while stem.casefold() in taken:
                copy += 1
                stem = f"{wanted}_{copy}"
            taken.add(stem.casefold())
            stems[path] = stem
    return [stems[path] for path in paths]


def _qualified(group: Sequence[Path]) -> list[str]:
    folders = [Path(os.path.normpath(path.absolute())).parent.parts[1:] for path in group]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    stems = ["_".join([*folder[shared:], path.stem]) for folder, path in zip(folders, group, strict=True)]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}_{path.suffix[1:]}"
        for stem, path in zip(stems, group, strict=True)
    ]
