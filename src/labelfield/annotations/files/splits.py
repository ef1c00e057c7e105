"""Which labelled images belong to which split, and which split to read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import bare_stem, file_stem, usual_split_name
from labelfield.annotations.text import read_lines
from labelfield.errors import InputError, option

_USUAL = ("train", "val", "test")
_CLASS_PRESENCE_LIST = re.compile(r".+_(train|val|trainval|test)")


class Splits:
    """Tells a file's splits from the folders it is in, or else from lists such as train.txt."""

    def __init__(self, index: FileIndex, task: str = "") -> None:
        """`task` is the folder of VOC's ImageSets to prefer."""
        self._index = index
        self._listed: dict[str, set[str]] = defaultdict(set)
        for file in _lists(index, task):
            with index.diagnostics.reading(file):
                for line in read_lines(file):
                    self._listed[bare_stem(line.strip('"'))].add(usual_split_name(file.stem))

    def of(self, *files: Path | None) -> set[str]:
        """The splits of a label file and its image."""
        known = [file for file in files if file is not None]
        if split := next(filter(None, map(self._index.folder_split, known)), None):
            return {split}
        return {split for file in known for split in self._listed.get(file_stem(file), ())}


def choose_split[Item](index: FileIndex, rows: list[tuple[Item, set[str]]]) -> list[Item]:
    """Keep the items, each given with its splits, of the split that the user wants."""
    wanted, found = index.options.split, {split for _, splits in rows for split in splits}
    if found and "train" not in found:
        rows = [(item, splits or {"train"}) for item, splits in rows]
        found = {split for _, splits in rows for split in splits}
    index.splits = (*(name for name in _USUAL if name in found), *sorted(found.difference(_USUAL)))
    if wanted == "all" or not rows or (not found and not isinstance(wanted, str)):
        return [item for item, _ in rows]
    index.split = _wanted_split(index.label_root, wanted, index.splits)
    if outside := sum(not splits for _, splits in rows):
        unless = option("split", "all")
        index.diagnostics.decide(f"label files that are in no split are left out: {outside} ({unless})")
    return [item for item, splits in rows if index.split in splits]


def _wanted_split(root: Path, wanted: str | Sequence[str] | None, names: tuple[str, ...]) -> str:
    if not wanted and len(names) == 1:
        return names[0]
    preferred = [wanted] if isinstance(wanted, str) else list(wanted or ["train"])
    for name in map(usual_split_name, preferred):
        if name in names:
            return name
    choices = f"choose from {', '.join(names)} with {option('split')}"
    remedy = choices if names else "it is not divided into splits"
    raise InputError(f"{root}: it has no labelled {' or '.join(preferred)} split; {remedy}")


def _lists(index: FileIndex, task: str) -> list[Path]:
    texts = index.labels(".txt")
    in_voc = [file for file in texts if "ImageSets" in index.folders(file)]
    in_voc = [file for file in in_voc if not _CLASS_PRESENCE_LIST.fullmatch(file.stem)]
    lists = [file for file in in_voc if file.parent.name == task] or in_voc
    # CVAT calls its one list "default" when the user has made no subsets.
    lists = [] if all(file.stem == "default" for file in lists) else lists
    return lists or [file for file in texts if usual_split_name(file.stem) in _USUAL]
