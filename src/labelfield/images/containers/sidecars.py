"""The files beside an image that may say where it lies, or which of its pixels are valid."""

import os
from functools import cache
from pathlib import Path

from labelfield.errors import InputError

_RASTER_SIDECARS = (".msk", ".ovr")


def sidecar_names(path: Path) -> list[str]:
    """The names that this image's sidecars may have."""
    stem = path.stem
    return [stem + ending for ending in _endings(path.suffix)]


def find_sidecars(path: Path) -> list[Path]:
    # Every image is asked for twenty that it mostly lacks, so no Path is made and no error is raised.
    start = str(path).removesuffix(path.suffix)
    return [Path(start + ending) for ending in _endings(path.suffix) if os.access(start + ending, os.F_OK)]


def check_sidecars(path: Path) -> None:
    """GDAL would open a mask or overviews of any format, even one that refers to a server."""
    for file in find_sidecars(path):
        if file.suffix.lower() in _RASTER_SIDECARS:
            with file.open("rb") as stream:
                if stream.read(2) not in (b"II", b"MM"):
                    raise InputError(f"{file}: a mask or overview beside an image must be a TIFF")


@cache
def _endings(suffix: str) -> list[str]:
    """What follows the stem, for an image with this suffix. GDAL tries lower and upper case."""
    lower = suffix.lower()
    after_stem = (f".{lower[1:2]}{lower[-1:]}w", f"{lower}w", ".wld", ".prj", ".tab", ".rpb", "_rpc.txt")
    endings = [("", ending) for ending in after_stem]
    endings += [(suffix, ending) for ending in (".aux.xml", *_RASTER_SIDECARS)]
    return [start + spelt for start, ending in endings for spelt in (ending, ending.upper())]
