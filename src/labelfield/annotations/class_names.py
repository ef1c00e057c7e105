"""From the names that labels carry to numbered classes."""

from collections.abc import Iterable

from labelfield.annotations.class_lists import ClassList
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import natural_order
from labelfield.classes import (
    BACKGROUND,
    FOREGROUND,
    IGNORE_NAME,
    MAX_CLASSES,
    UNLABELLED,
    Classes,
    is_background,
)
from labelfield.errors import option


def order_names(names: Iterable[str], listed: ClassList | None) -> list[str]:
    """As in a class list, and then the background and the rest by name."""
    places = {name: place for place, name in enumerate(listed.names if listed else ())}
    by_name = sorted(names, key=lambda name: (not is_background(name), natural_order(name)))
    return sorted(by_name, key=lambda name: places.get(name, len(places)))


def in_order(names: Iterable[str], origin: object, diagnostics: Diagnostics) -> dict[str, int]:
    """The class index of each distinct name. Raises InputError for too many, or for any earlier problem."""
    order = {name: index for index, name in enumerate(dict.fromkeys(names))}
    if len(order) > MAX_CLASSES:
        diagnostics.problem(origin, f"{len(order)} classes; the limit is {MAX_CLASSES}")
    diagnostics.stop_if_problems()
    return order


def number_classes(index: FileIndex, kept: list[str], names: list[str]) -> tuple[Classes, dict[str, int]]:
    """The classes that the `kept` names become, and the index of each of `names`."""
    ignored = index.options.ignored.names
    if unknown := sorted(ignored.difference(names)):
        index.diagnostics.problem(option("ignore", some(unknown)), f"the classes are {some(names, 20)}")

    def class_of(name: str) -> str:
        if is_background(name):
            return BACKGROUND if name.startswith("_") else name
        return FOREGROUND if index.options.binary else name

    classes = {name: class_of(name) for name in kept if name not in ignored and name != IGNORE_NAME}
    order = in_order(classes.values(), index.label_root, index.diagnostics)
    labels = {name: order[classes[name]] if name in classes else UNLABELLED for name in names}
    return Classes(tuple(order)), labels
