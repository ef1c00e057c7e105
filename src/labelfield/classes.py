"""The classes that a data set or a model tells apart."""

import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from labelfield.runtime.records import stored_as

UNLABELLED = 255
"""The mask value of a pixel whose class is not known."""
MAX_CLASSES = 255

BINARY_NAMES = BACKGROUND, FOREGROUND = ("background", "foreground")
IGNORE_NAME, ERASER_NAME = "__ignore__", "_background_"
"""LabelMe's names for unlabelled and for background."""

Colour = tuple[int, int, int]


def clean_name(name: object) -> str:
    """A class name on one line, spelled the same whichever system wrote it."""
    if not isinstance(name, str | int) or not str(name).strip():
        raise ValueError("a class name is blank, or is not text")
    cleaned = " ".join(unicodedata.normalize("NFC", str(name)).split())
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in cleaned):
        raise ValueError(f"the class name {name!r} holds control characters; is the file UTF-8?")
    return cleaned


def is_background(name: str) -> bool:
    return name.strip("_").lower() == BACKGROUND


@stored_as("classes")
@dataclass(frozen=True)
class Classes:
    """Class names by index, with the colours and mask values that the user's files gave them, if any."""

    names: tuple[str, ...]
    colours: tuple[Colour, ...] | None = None
    values: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.names)


class Reliability(NamedTuple):
    """How a model did on held-out labels, for each class. NaN is unknown."""

    area_bias: tuple[float, ...]
    """The predicted area over the true area."""
    iou: tuple[float, ...]
