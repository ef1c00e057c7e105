"""What a user may say about a data set, to override what would be decided from its files."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from labelfield.annotations.dataset import Kind
from labelfield.classes import Colour, clean_name
from labelfield.errors import InputError, option
from labelfield.images.spacing import Spacing, SpacingLike

Format = Literal[
    "masks", "coco", "labelstudio", "labelme", "vector", "yolo", "voc", "cvat", "fiji", "ilastik"
]
Undrawn = Literal["background", "unlabelled"]
MaskValue = int | Colour


@dataclass(frozen=True)
class Options:
    """The keywords of `load_dataset`."""

    split: str | Sequence[str] | None = None
    """A split's name, "all", or names in order of preference. The default is train."""
    labels: str | os.PathLike[str] | None = None
    """A folder or file to take the labels from."""
    images: str | os.PathLike[str] | None = None
    """A folder or file to take the images from."""
    format: Format | None = None
    kind: Kind | None = None
    """What the labels are read as. The default is what they plainly are."""
    ignore: int | str | Sequence[int | str] | None = None
    """Mask values, colours as "#rrggbb" or class names that mean unlabelled; or "none"."""
    undrawn: Undrawn | None = None
    """What the pixels outside every shape or numbered object are."""
    binary: bool = False
    """Whether to merge everything but the background into one class."""
    class_field: str | None = None
    """The attribute of a vector layer that holds the class."""
    axes: str | None = None
    """The axes of images that do not state them, such as "CYX" or "ZYX"."""
    spacing: SpacingLike | None = None
    """The size of a pixel or a voxel, such as "0.25um" or "50x4x4nm", in place of what the files state."""

    def __post_init__(self) -> None:
        for name, choices in (("format", Format), ("kind", Kind), ("undrawn", Undrawn)):
            if (given := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(f"{option(name, given)}: choose from {', '.join(get_args(choices))}")

    @property
    def given_spacing(self) -> Spacing | None:
        return None if self.spacing is None else Spacing.parse(self.spacing)

    @property
    def ignored(self) -> Ignored:
        is_many = isinstance(self.ignore, Iterable) and not isinstance(self.ignore, str)
        given: Any = self.ignore if is_many else [self.ignore]
        words = [clean_name(str(item)) for item in given if item is not None and str(item).strip()]
        names = frozenset(word for word in words if word.lower() != "none")
        values = frozenset(value for name in names if (value := parse_value(name)) is not None)
        return Ignored(names, values, nothing=bool(words) and not names)


class Ignored(NamedTuple):
    """What `ignore` was given: as typed, and as mask values where it reads as such."""

    names: frozenset[str]
    values: frozenset[MaskValue]
    nothing: bool
    """Whether it was "none": that every value, even 255, is a class."""

    @property
    def is_given(self) -> bool:
        return self.nothing or bool(self.names)


def parse_value(text: str) -> MaskValue | None:
    """The whole number or "#rrggbb" colour that `text` spells, if it spells one."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text[1:])
        return red, green, blue
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else None


def spell_value(value: MaskValue) -> str:
    return f"#{bytes(value).hex()}" if isinstance(value, tuple) else str(value)
