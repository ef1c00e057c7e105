"""Trees of dataclasses as JSON plus named arrays, which is all that a model file holds."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

_classes: dict[str, type] = {}
_tags: dict[type, str] = {}
_keys: dict[type, dict[str, str]] = {}


class UnknownRecordError(LookupError):
    """No class that has been imported is `stored_as` this tag."""


def stored_as[Class: type](tag: str, /, **keys: str) -> Callable[[Class], Class]:
    """Let a dataclass or a named tuple be saved under `tag`. The tag is in the file; its name is not.

    Each field is stored under its name, unless `keys` gives another: a renamed field keeps its old key.
    """

    def register(cls: Class) -> Class:
        _classes[tag], _tags[cls], _keys[cls] = cls, tag, keys
        return cls

    return register


def stored_keys(cls: type) -> dict[str, str]:
    """The key in the file of each field of a `stored_as` class."""
    return {name: _keys[cls].get(name, name) for name in inspect.signature(cls).parameters}


def flatten(value: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """Describe `value` in JSON types, moving its arrays to `arrays` under names that start with `path`."""
    if isinstance(value, np.ndarray):
        arrays[path] = np.array(value, order="C")  # safetensors scrambles any other order.
        return {"array": path}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list) and type(value) not in _tags:
        return [flatten(item, arrays, f"{path}.{index}") for index, item in enumerate(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) not in _tags:
        raise TypeError(f"a {type(value).__name__} cannot be saved in a model file")
    keys = stored_keys(type(value))
    fields = {key: flatten(getattr(value, name), arrays, f"{path}.{key}") for name, key in keys.items()}
    return {"type": _tags[type(value)], "fields": fields}


def rebuild(
    description: Any, arrays: dict[str, np.ndarray], adjust: Callable[[Any], Any] | None = None
) -> Any:
    """Undo `flatten`. Sequences come back as tuples, and each record as `adjust` returns it."""
    if isinstance(description, list | tuple):
        return tuple(rebuild(item, arrays, adjust) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    if (cls := _classes.get(description["type"])) is None:
        raise UnknownRecordError(description["type"])
    names = {key: name for name, key in stored_keys(cls).items()}
    record = cls(**{names[key]: rebuild(item, arrays, adjust) for key, item in description["fields"].items()})
    return record if adjust is None else adjust(record)
