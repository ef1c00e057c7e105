"""Tell the kinds of JSON annotation apart without parsing files that may be very large."""

import re
from pathlib import Path

from labelfield.annotations.options import Format
from labelfield.annotations.survey import Survey
from labelfield.annotations.text import read_json

_OPENING_BYTES = 2**16
_SIGNS: dict[Format, re.Pattern[bytes]] = {
    "labelme": re.compile(rb'"(shapes|imagePath|imageData)"\s*:'),
    "vector": re.compile(rb'"type"\s*:\s*"Feature(Collection)?"|"features"\s*:\s*\['),
    "labelstudio": re.compile(rb'"(from_name|original_width|was_cancelled|drafts|completions)"\s*:'),
    "coco": re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\['),
}


def json_files(survey: Survey, wanted: Format | None) -> list[Path]:
    """The JSON files of one format, or with None, those of no known format."""
    return [file for file in survey.labels(".json") if _format_of(survey, file) == wanted]


def check_other_json(survey: Survey) -> None:
    """A file too damaged to be recognised may have been an annotation, so it is a problem."""
    for file in json_files(survey, None):
        with survey.findings.reading(file):
            read_json(file)
            survey.findings.skip("JSON files of no known format", file.name)


def _format_of(survey: Survey, file: Path) -> Format | None:
    if file not in survey.json_formats:
        opening = survey.opening(file, _OPENING_BYTES)
        survey.json_formats[file] = next(
            (name for name, sign in _SIGNS.items() if sign.search(opening)), None
        )
    return survey.json_formats[file]
