"""The files beside an image that may say where it lies, or which of its pixels are valid."""

from pathlib import Path

from labelfield.errors import InputError

_RASTER_SIDECARS = (".msk", ".ovr")


def sidecar_names(path: Path) -> list[str]:
    """The names that this image's sidecars may have."""
    suffix = path.suffix.lower()
    after_stem = (f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld", ".prj", ".tab", ".rpb", "_rpc.txt")
    names = [(path.stem, ending) for ending in after_stem]
    names += [(path.name, ending) for ending in (".aux.xml", *_RASTER_SIDECARS)]
    return [start + spelt for start, ending in names for spelt in (ending, ending.upper())]


def find_sidecars(path: Path) -> list[Path]:
    return [file for name in sidecar_names(path) if (file := path.with_name(name)).is_file()]


def check_sidecars(path: Path) -> None:
    """GDAL would open a mask or overviews of any format, even one that refers to a server."""
    for file in find_sidecars(path):
        if file.suffix.lower() in _RASTER_SIDECARS:
            with file.open("rb") as stream:
                if stream.read(2) not in (b"II", b"MM"):
                    raise InputError(f"{file}: a mask or overview beside an image must be a TIFF")
