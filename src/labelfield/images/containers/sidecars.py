"""The files beside an image that may say where it lies, or which of its pixels are valid."""

from collections.abc import Sequence
from pathlib import Path

from labelfield.errors import InputError
from labelfield.images.source import ImageSource


def sidecar_names(path: Path) -> list[str]:
    """The names that this image's sidecars may have."""
    suffix = path.suffix.lower()
    after_stem = (f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld", ".prj", ".tab", ".rpb", "_rpc.txt")
    names = [(path.stem, ending) for ending in after_stem] + [(path.name, ".aux.xml"), (path.name, ".msk")]
    return [start + spelt for start, ending in names for spelt in (ending, ending.upper())]


def find_sidecars(path: Path) -> list[Path]:
    return [file for name in sidecar_names(path) if (file := path.with_name(name)).is_file()]


def describe(slices: Sequence[ImageSource], path: Path, driver: str) -> None:
    """Let GDAL, which is slow to import, describe the slices of a file."""
    from labelfield.images.containers import gdal

    check_mask_file(path)
    gdal.describe(slices, path, driver)


def check_mask_file(path: Path) -> None:
    """GDAL would open a .msk file of any format, even one that refers to a server."""
    for mask in (file for file in find_sidecars(path) if file.suffix.lower() == ".msk"):
        with mask.open("rb") as stream:
            if stream.read(2) not in (b"II", b"MM"):
                raise InputError(f"{mask}: a mask beside an image must be a TIFF")
