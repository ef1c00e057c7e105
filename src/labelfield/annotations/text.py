"""Annotation files as text and JSON, within a limit on their size."""

import json
from pathlib import Path
from typing import Any

from labelfield.errors import InputError

MAX_JSON_BYTES = 2**30
"""The largest file of the COCO data set is under half of this."""
MAX_TEXT_BYTES = 2**26
"""For class lists, split lists, YAML, and the XML or text file of one image."""


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    if (size := path.stat().st_size) > limit:
        raise InputError(f"{path}: it holds {size:,} bytes and the limit for such a file is {limit:,}")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the spaces around them."""
    return [text for line in read_text(path).splitlines() if (text := line.strip())]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: malformed JSON: {error}") from error
