"""GDAL's virtual rasters, as long as all that they refer to is an image on this machine."""

from pathlib import Path

from defusedxml import ElementTree

from labelfield.errors import InputError
from labelfield.images.containers.sidecars import check_sidecars, find_sidecars
from labelfield.images.files import JPEG_2000_SIGNATURES

_PLAIN_IMAGES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8", *JPEG_2000_SIGNATURES)
# These name further files in ways of their own.
_UNCHECKED = {"openoptions", "rpctransformer", "geoloctransformer", "processingsteps", "arraysource"}
_SOURCES = {"sourcefilename", "sourcedataset"}
_MAX_DEPTH = 8


def vrt_files(path: Path, depth: int = 0) -> list[Path]:
    """All the files behind a VRT. GDAL must not open it before they have passed this check."""
    if depth > _MAX_DEPTH:
        raise InputError(f"{path}: VRT files refer to each other more than {_MAX_DEPTH} deep")
    files, sources = [path], {}
    for element in ElementTree.parse(path).iter():
        # GDAL ignores letter case, and takes an attribute for an element.
        tag, keys = element.tag.rpartition("}")[2].lower(), {k.lower(): v for k, v in element.items()}
        if tag in _UNCHECKED or keys.keys() & (_UNCHECKED | _SOURCES):
            raise InputError(f"{path}: its <{tag}> is not read; convert it with gdal_translate")
        if tag in _SOURCES:
            name = element.text or ""
            file = path.parent / name if int(keys.get("relativetovrt", 0)) else Path(name)
            if ":" in name.removeprefix(file.drive) or name.startswith(("/vsi", "//", "\\\\")) or "<" in name:
                raise InputError(f"{path}: it refers to {name}, but only files on this machine are read")
            sources[file] = name
    for file, name in sources.items():
        if not file.is_file():
            raise InputError(f"{path}: it refers to {name}, which is missing")
        with file.open("rb") as stream:
            start = stream.read(1024)
        check_sidecars(file)
        if b"<VRTDataset" in start:
            files += vrt_files(file, depth + 1)
        elif start.startswith(_PLAIN_IMAGES):
            files += [file, *find_sidecars(file)]
        else:
            raise InputError(f"{path}: {name} is not a TIFF, PNG, JPEG, JPEG 2000 or VRT file")
    return list(dict.fromkeys(files))
