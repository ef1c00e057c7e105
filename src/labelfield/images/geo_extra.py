"""The libraries of the `geo` extra, imported when a file turns out to need one."""

from pathlib import Path
from types import ModuleType

from labelfield.images.files import extra_module


def geo_module(name: str, needed_for: str | Path) -> ModuleType:
    return extra_module(name, "geo", needed_for)
