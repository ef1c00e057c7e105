"""Tell the kinds of JSON annotation apart without parsing files that may be very large."""

import re
from pathlib import Path

from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.options import Format
from labelfield.annotations.text import read_json

_OPENING_BYTES = 2**16
_SIGNS: dict[Format, re.Pattern[bytes]] = {
    "labelme": re.compile(rb'"(shapes|imagePath|imageData)"\s*:'),
    "vector": re.compile(rb'"type"\s*:\s*"Feature(Collection)?"|"features"\s*:\s*\['),
    "labelstudio": re.compile(rb'"(from_name|original_width|was_cancelled|drafts|completions)"\s*:'),
    "coco": re.compile(rb'(?s)\A[^[{]*\{.*?"(images|annotations|categories|licenses)"\s*:\s*\['),
}


def json_files(index: FileIndex, wanted: Format | None) -> list[Path]:
    """The JSON files of one format, or with None, those of no known format."""
    return [file for file in index.labels(".json") if _format_of(index, file) == wanted]


def check_other_json(index: FileIndex) -> None:
    """A file too damaged to be recognised may have been an annotation, so it is a problem."""
    for file in json_files(index, None):
        with index.diagnostics.reading(file):
            read_json(file)
            index.diagnostics.skip("JSON files of no known format", file.name)


def _format_of(index: FileIndex, file: Path) -> Format | None:
    if file not in index.json_formats:
        opening = index.opening(file, _OPENING_BYTES)
        if len(opening) < _OPENING_BYTES and not re.search(rb'"(images|annotations)"', opening):
            opening = opening.replace(b'"categories"', b"")  # Label Studio's notes.json lists only those.
        index.json_formats[file] = next((name for name, sign in _SIGNS.items() if sign.search(opening)), None)
    return index.json_formats[file]
