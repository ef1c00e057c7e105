"""A name for each input's outputs that no other input shares."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from labelfield.images.names import stem_of, suffix_of


def distinct_stems(paths: Sequence[Path]) -> list[str]:
    """Each path's stem, lengthened by what tells it from others with that stem in any letter case."""
    groups: dict[str, list[Path]] = {}
    for path in paths:
        groups.setdefault(stem_of(path).casefold(), []).append(path)
    taken = {stem for stem, group in groups.items() if len(group) == 1}
    stems = {group[0]: stem_of(group[0]) for group in groups.values() if len(group) == 1}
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
    stems = ["_".join([*folder[shared:], stem_of(path)]) for folder, path in zip(folders, group, strict=True)]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}_{suffix_of(path)[1:].replace('.', '_')}"
        for stem, path in zip(stems, group, strict=True)
    ]
