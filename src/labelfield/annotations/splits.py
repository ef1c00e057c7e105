"""Which labelled images belong to which split, and which split to read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from labelfield.annotations.naming import stem_of, usual_split_name
from labelfield.annotations.survey import Survey
from labelfield.annotations.text import read_lines
from labelfield.errors import InputError

Item = TypeVar("Item")

_USUAL = ("train", "val", "test")
_CLASS_PRESENCE_LIST = re.compile(r".+_(train|val|trainval|test)")


class Choice(NamedTuple, Generic[Item]):
    items: list[Item]
    split: str | None
    splits: tuple[str, ...]


class Splits:
    """Tells a file's splits from the folders it is in, or else from lists such as train.txt."""

    def __init__(self, survey: Survey, task: str = "") -> None:
        """`task` is the folder of VOC's ImageSets to prefer."""
        self._survey = survey
        self._listed: dict[str, set[str]] = defaultdict(set)
        for file in _lists(survey, task):
            with survey.findings.reading(file):
                for line in read_lines(file):
                    self._listed[stem_of(line.strip('"'))].add(usual_split_name(file.stem))

    def of(self, *files: Path | None) -> set[str]:
        """The splits of a label file and its image."""
        known = [file for file in files if file is not None]
        if split := next(filter(None, map(self._survey.folder_split, known)), None):
            return {split}
        return {split for file in known for split in self._listed.get(stem_of(file.stem), ())}


def choose_split(survey: Survey, items: Iterable[tuple[Item, set[str]]]) -> Choice[Item]:
    """Keep the items, each given with its splits, of the split that the user wants."""
    rows, wanted = list(items), survey.options.split
    found = {split for _, splits in rows for split in splits}
    if found and "train" not in found:
        rows = [(item, splits or {"train"}) for item, splits in rows]
        found = {split for _, splits in rows for split in splits}
    names = (*(name for name in _USUAL if name in found), *sorted(found.difference(_USUAL)))
    if wanted == "all" or not rows or (not names and not isinstance(wanted, str)):
        return Choice([item for item, _ in rows], None, names)
    split = _wanted_split(survey.label_root, wanted, names)
    if outside := sum(not splits for _, splits in rows):
        survey.findings.decide(f"label files that are in no split are left out: {outside} (--split all)")
    return Choice([item for item, splits in rows if split in splits], split, names)


def _wanted_split(root: Path, wanted: str | Sequence[str] | None, names: tuple[str, ...]) -> str:
    if not wanted and len(names) == 1:
        return names[0]
    preferred = [wanted] if isinstance(wanted, str) else list(wanted or ["train"])
    for name in map(usual_split_name, preferred):
        if name in names:
            return name
    remedy = f"choose from {', '.join(names)} with --split" if names else "it is not divided into splits"
    raise InputError(f"{root}: it has no labelled {' or '.join(preferred)} split; {remedy}")


def _lists(survey: Survey, task: str) -> list[Path]:
    texts = survey.labels(".txt")
    in_voc = [
        file
        for file in texts
        if "ImageSets" in survey.folders(file) and not _CLASS_PRESENCE_LIST.fullmatch(file.stem)
    ]
    lists = [file for file in in_voc if file.parent.name == task] or in_voc
    # CVAT calls its one list "default" when the user has made no subsets.
    lists = [] if [file.stem for file in lists] == ["default"] * len(lists) else lists
    return lists or [file for file in texts if usual_split_name(file.stem) in _USUAL]
