"""The libraries of the `geo` extra, imported when a file turns out to need one."""

import importlib
from pathlib import Path
from types import ModuleType

from labelfield.errors import InputError


def geo_module(name: str, needed_for: str | Path) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{needed_for}: this needs the geo extra: pip install 'labelfield[geo]'") from error
