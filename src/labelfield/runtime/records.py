"""Trees of dataclasses as JSON plus named arrays, which is all that a model file holds."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)

_classes: dict[str, type] = {}
_tags: dict[type, str] = {}


def stored_as(tag: str) -> Callable[[Class], Class]:
    """Let a dataclass be saved. Its tag and the names of its fields become part of the file format."""

    def register(cls: Class) -> Class:
        _classes[tag], _tags[cls] = cls, tag
        return cls

    return register


def flatten(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """Describe `value` in JSON types, moving its arrays to `arrays` under names that start with `path`."""
    if isinstance(value, np.ndarray):
        arrays[path] = np.array(value, order="C")  # safetensors scrambles any other order.
        return {"array": path}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return [flatten(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) not in _tags:
        raise TypeError(f"a {type(value).__name__} cannot be saved in a model file")
    names = [field.name for field in dataclasses.fields(value) if field.init]
    fields = {name: flatten(getattr(value, name), arrays, f"{path}.{name}") for name in names}
    return {"type": _tags[type(value)], "fields": fields}


def rebuild(description: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Undo `flatten`. Sequences come back as tuples."""
    if isinstance(description, list):
        return tuple(rebuild(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    fields = {name: rebuild(item, arrays) for name, item in description["fields"].items()}
    return _classes[description["type"]](**fields)
