"""Files that name the classes: classes.txt and its many relatives."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from labelfield.annotations.files.index import FileIndex, enclosing_folders
from labelfield.annotations.files.ultralytics import read_config
from labelfield.annotations.options import parse_value
from labelfield.annotations.text import read_lines
from labelfield.classes import BACKGROUND, ERASER_NAME, IGNORE_NAME, UNLABELLED, Colour, clean_name
from labelfield.errors import InputError
from labelfield.images.names import split_hdf5

_NAME_COLUMNS = ("name", "classname", "classnames", "class", "label", "category")
_VALUE_COLUMNS = ("pixelvalue", "value", "id", "classid", "index")
_KEY_COLUMNS = {*_VALUE_COLUMNS, "r", "red", "colour", "color"}


class Entry(NamedTuple):
    name: str
    value: int
    colour: Colour | None = None


class ClassList(NamedTuple):
    origin: str
    entries: tuple[Entry, ...]

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]


def find_class_list(index: FileIndex, label: Path) -> ClassList | None:
    """The list nearest to a label file: beside it or in a folder around it, up to the data set's root."""
    if index.config_file and (index.is_config or index.config.masks_dir):
        with index.diagnostics.reading(index.config_file):
            return yaml_classes(index.config_file)
    folders = list(split_hdf5(label)[0].parents[: len(index.folders(label)) + 1])
    folders += enclosing_folders(folders[-1], roles=("masks", "images", "split"))[1:]
    if index.is_apart:
        images = index.image_root if index.image_root.is_dir() else split_hdf5(index.image_root)[0].parent
        folders += enclosing_folders(images, roles=("images", "split"))
    for folder in folders:
        files = {file.name.lower(): file for file in folder.iterdir()}
        for name, parse in _PARSERS.items():
            if name in files:
                listed = None
                with index.diagnostics.reading(files[name]):
                    listed = parse(files[name])
                if listed and not listed.entries:
                    index.diagnostics.skip("class lists that are empty", str(files[name]))
                    continue
                return listed
    return None


def is_class_list(file: Path) -> bool:
    return file.name.lower() in _PARSERS


def yaml_classes(path: Path) -> ClassList:
    """The `names` of an Ultralytics data.yaml, with the mask values that its `label_mapping` gives them."""
    config = read_config(path)
    if isinstance(config.names, str):
        raise InputError(f"{path}: 'names' should be a list, or a mapping from numbers to names")
    numbered = config.names.items() if isinstance(config.names, dict) else enumerate(config.names)
    names = {value: clean_name(name) for value, name in sorted(numbered)}
    mapping = config.label_mapping if config.masks_dir and isinstance(config.label_mapping, dict) else {}
    numbers = {value: value for value in names}
    numbers |= {value: UNLABELLED if to == "ignore_label" else int(to) for value, to in mapping.items()}
    if unnamed := set(numbers.values()) - {*names, UNLABELLED}:
        raise InputError(f"{path}: 'label_mapping' leads to class {min(unnamed)}, which has no name")
    order = sorted(numbers, key=numbers.__getitem__)
    return _checked(path, [Entry(names.get(numbers[value], IGNORE_NAME), value) for value in order])


def _plain(path: Path) -> ClassList:
    """One name a line, or a value and a name on every line."""
    lines = [line for line in read_lines(path) if not line.startswith("# ")]
    if lines[:1] == [IGNORE_NAME]:  # LabelMe counts this first line as -1.
        lines = lines[1:]
    # "10 mm bolt" is a name, so a space only separates a value in a list that starts at 0.
    separator = r"\s*[:=,;\s]\s*" if lines and lines[0].startswith("0") else r"\s*[:=,;\t]\s*"
    numbered = [match for line in lines if (match := re.fullmatch(rf"(\d+){separator}(.+)", line))]
    if len(numbered) == len(lines) == len({int(match[1]) for match in numbered}):
        return _checked(path, [Entry(clean_name(match[2]), int(match[1])) for match in numbered])
    names = [BACKGROUND if line == ERASER_NAME else clean_name(line) for line in lines]
    return ClassList(str(path), tuple(Entry(name, value) for value, name in enumerate(names)))


def _labelmap(path: Path) -> ClassList:
    """CVAT's "name:red,green,blue:parts:actions"."""
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    matches = [re.fullmatch(r"(.+):\s*(\d+\s*,\s*\d+\s*,\s*\d+|)\s*:[^:]*:[^:]*", line) for line in lines]
    if not any(line.count(":") > 1 for line in lines):  # Other tools use this name for a plain list.
        return _plain(path)
    entries = []
    for value, (line, match) in enumerate(zip(lines, matches, strict=True)):
        if match is None:
            raise ValueError(f"expected name:red,green,blue:: and found {line!r}")
        entries.append(Entry(clean_name(match[1]), value, _colour(match[2].split(",")) if match[2] else None))
    return _checked(path, entries)


def _label_colours(path: Path) -> ClassList:
    """CamVid's "red green blue name"."""
    rows = [line.split(maxsplit=3) for line in read_lines(path)]
    if any(len(row) < 4 for row in rows):
        raise ValueError("expected red, green, blue and a name on every line")
    return _checked(path, [Entry(clean_name(row[3]), at, _colour(row[:3])) for at, row in enumerate(rows)])


def _table(path: Path) -> ClassList:
    """A table with a column of names, and columns of values or colours: Roboflow's, or a user's own."""
    lines = [line + "\n" for line in read_lines(path) if not line.startswith("# ")]
    for delimiter in ",;\t|":
        table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [cells for row in table if any(cells := [cell.strip() for cell in row])]
        for number, row in enumerate(rows):
            header = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
            if set(header) & set(_NAME_COLUMNS) and set(header) & _KEY_COLUMNS:
                records = [dict(zip(header, row, strict=False)) for row in rows[number + 1 :]]
                return _checked(path, [_table_entry(value, record) for value, record in enumerate(records)])
    raise InputError(f"{path}: expected a header such as 'Pixel Value,Class' or 'name,r,g,b'")


def _table_entry(position: int, record: dict[str, str]) -> Entry:
    def cell(*columns: str) -> str | None:
        return next((record[column] for column in columns if column in record), None)

    name, value = cell(*_NAME_COLUMNS), cell(*_VALUE_COLUMNS)
    if not name or not (value is None or re.fullmatch(r"[-+]?\d+(\.0*)?", value)):
        raise ValueError(f"the row {', '.join(record.values())!r} needs a name and a whole number")
    colour = parse_value(cell("colour", "color") or "")
    if cell("r", "red"):
        colour = _colour([cell(band[0], band) or "" for band in ("red", "green", "blue")])
    # An apostrophe keeps a spreadsheet from taking a name for a formula.
    name = clean_name(re.sub(r"^'(?=[-+=@])", "", name))
    return Entry(name, int(float(value or position)), colour if isinstance(colour, tuple) else None)


def _colour(parts: Sequence[str]) -> Colour:
    red, green, blue = bytes(map(int, parts))
    return red, green, blue


def _checked(path: Path, entries: list[Entry]) -> ClassList:
    owners: dict[object, str] = {}
    for entry in entries:
        for key in (entry.value, entry.colour):
            if key is not None and owners.setdefault(key, entry.name) != entry.name:
                raise InputError(f"{path}: {key} stands for both {owners[key]!r} and {entry.name!r}")
    return ClassList(str(path), tuple(entries))


# Files that give values or colours come before those that give only names.
_PARSERS: dict[str, Callable[[Path], ClassList]] = {
    "labelmap.txt": _labelmap,
    "label_colors.txt": _label_colours,
    **dict.fromkeys(("_classes.csv", "classes.csv", "class_dict.csv"), _table),
    **dict.fromkeys(("data.yaml", "data.yml"), yaml_classes),
    **dict.fromkeys(("classes.txt", "class_names.txt", "label_names.txt", "labels.txt"), _plain),
    **dict.fromkeys(("obj.names", "classes.names", "_darknet.labels"), _plain),
}
