"""Annotation files as text, JSON, YAML and XML, within a limit on their size."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import msgspec

from labelfield.errors import InputError

MAX_JSON_BYTES = 2**30
"""For the annotations of many images. The largest file of the COCO data set is under half of this."""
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
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: malformed JSON: {error}") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping whose every value is text: no tag is followed, and a class "no" keeps its name."""
    import yaml

    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: malformed YAML: {' '.join(str(error).split())}") from error
    return content if isinstance(content, dict) else {}


def read_xml(path: Path, limit: int = MAX_TEXT_BYTES) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    content = read_bytes(path, limit).lstrip(b" \t\r\n")
    # The guarded parser is several times slower, and every declaration starts with "<!".
    parse = ElementTree.fromstring if b"!" in content else fromstring
    try:
        root: Element = parse(content)
    except (ParseError, LookupError) as error:
        raise InputError(f"{path}: malformed XML: {error}") from error
    except DefusedXmlException as error:
        raise InputError(f"{path}: it declares XML entities, which are not expanded") from error
    return root


def validated[Layout](content: object, layout: type[Layout]) -> Layout:
    """Parsed content as the type `layout`. Raises ValueError, naming the entry, if it does not fit."""
    try:
        return msgspec.convert(content, layout, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is not laid out as its format requires: {error}") from error
