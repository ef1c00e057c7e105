"""Georeferencing that is kept beside an image, in a world file or in GDAL's .aux.xml."""

import io
from pathlib import Path

from labelfield.images.calibration import Georeference
from labelfield.images.files import reading
from labelfield.images.geo_extra import geo_module


def sidecar_georeference(path: Path) -> Georeference | None:
    """What the files beside an image say of its place, as the tags that a GeoTIFF would have."""
    sidecar = _find_sidecar(path)
    if sidecar is None:
        return None
    rasterio = geo_module("rasterio", sidecar)
    import tifffile

    from labelfield.images.tiff_metadata import georeference

    with reading(path), rasterio.open(path) as raster, rasterio.MemoryFile() as memory:
        projection = path.with_suffix(".prj")
        crs = raster.crs or (projection.read_text("utf-8") if projection.is_file() else None)
        memory.open("GTiff", 1, 1, 1, crs, raster.transform, "uint8").close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            return georeference(tiff.pages.first)


def _find_sidecar(path: Path) -> Path | None:
    suffix = path.suffix.lower()
    for ending in (f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"):  # Such as .tfw and .tifw.
        world_file = path.parent / (path.stem + (ending.upper() if path.suffix.isupper() else ending))
        if world_file.is_file():
            return world_file
    notes = Path(f"{path}.aux.xml")
    return notes if notes.is_file() and b"<GeoTransform>" in notes.read_bytes() else None
