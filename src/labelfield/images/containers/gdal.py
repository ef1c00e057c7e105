"""What GDAL decides: a raster's place, nodata and mask, and the pixels of JPEG 2000, VRT and some TIFFs."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import CRSError, NotGeoreferencedWarning

from labelfield.errors import InputError
from labelfield.images.arrays import Chunked, lazy_stack
from labelfield.images.containers.sidecars import check_sidecars, find_sidecars
from labelfield.images.files import check_size
from labelfield.images.georeference import Georeference
from labelfield.images.layout import Layout
from labelfield.images.source import ImageSource, Stack
from labelfield.images.tiles import Window

_SETTINGS = {
    # Listing a large folder for each of its files would take quadratic time.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}
_LEAST_CHUNK_SIDE = 512
_WARNING_FILTERS = threading.Lock()


@contextmanager
def _placeless_allowed() -> Iterator[None]:
    """rasterio warns of an image with no place, which is ordinary here. Threads share the filters."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


@contextmanager
def _opened(path: Path, driver: str) -> Iterator[Any]:
    with rasterio.Env(**_SETTINGS):
        with _placeless_allowed():
            raster = rasterio.open(path.absolute(), driver=driver)
        with raster:
            yield raster


def open_raster(path: Path, driver: str) -> Stack:
    """The image in a file, decoded by one of GDAL's drivers."""
    check_sidecars(path)
    with _opened(path, driver) as raster:
        dtype = np.result_type(*raster.dtypes)
        stack = _lazy(path, driver, raster, raster.count, dtype, _read_bands)
        [image] = stack.slices
        image.has_alpha = raster.count > 1 and raster.colorinterp[-1] == ColorInterp.alpha
        if raster.colorinterp[0] == ColorInterp.palette and raster.dtypes[0] == "uint8":
            image.palette = np.array(list(raster.colormap(1).values()), np.uint8)[:, :3]
        _describe(stack.slices, path, driver, raster)
    return stack


def describe(slices: Sequence[ImageSource], path: Path, driver: str) -> None:
    """Give slices that another library decodes the place, nodata and mask that GDAL finds for their file."""
    check_sidecars(path)
    with _opened(path, driver) as raster:
        _describe(slices, path, driver, raster)


def tiny_geotiff(place: Georeference) -> bytes:
    """A GeoTIFF of one pixel with this georeference."""
    gcps = list(place.gcps) if place.affine is None else []
    with rasterio.Env(), _placeless_allowed(), rasterio.MemoryFile() as memory:
        crs = place.crs or rasterio.CRS()
        memory.open("GTiff", 1, 1, 1, crs, place.affine, "uint8", gcps=gcps or None, rpcs=place.rpcs).close()
        return memory.read()


def _describe(slices: Sequence[ImageSource], path: Path, driver: str, raster: Any) -> None:
    place = _georeference(path, raster)
    spacing = place and place.spacing(raster.height, raster.width)
    flags = raster.mask_flag_enums[0]
    has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
    # One value cannot stand for bands that each have their own.
    has_one_nodata = len(set(map(str, raster.nodatavals))) == 1
    valid = None
    if has_mask or not has_one_nodata:
        [valid] = _lazy(path, driver, raster, 1, np.dtype(np.uint8), _read_mask).slices
    for image in slices:
        image.georeference, image.spacing, image.valid = place, spacing or image.spacing, valid
        # GDAL calls a picture's transparent colour nodata, where we give it an alpha band.
        if has_one_nodata and not (image.has_alpha and driver in ("PNG", "GIF")):
            image.nodata = raster.nodata


def _georeference(path: Path, raster: Any) -> Georeference | None:
    gcps, gcp_crs = raster.gcps
    affine = None if raster.transform.is_identity else raster.transform
    if affine is None and not gcps and raster.rpcs is None:
        return None
    if affine is not None and (affine.is_degenerate or not np.isfinite(affine[:6]).all()):
        raise InputError(f"{path}: its georeferencing gives its pixels no area")
    return Georeference(raster.crs or gcp_crs or _crs_beside(path), affine, tuple(gcps), raster.rpcs)


def _crs_beside(path: Path) -> Any:
    """ArcGIS writes a .prj file beside a world file, and GDAL passes it over."""
    for file in find_sidecars(path):
        if file.suffix.lower() == ".prj" and (wkt := file.read_text("utf-8-sig").strip()):
            try:
                return rasterio.CRS.from_wkt(wkt)
            except CRSError as error:
                raise InputError(f"{file}: its coordinate system is not WKT; save it from a GIS") from error
    return None


def _lazy(path: Path, driver: str, raster: Any, bands: int, dtype: np.dtype, read: Any) -> Stack:
    shape = (bands, raster.height, raster.width)
    height, width = raster.block_shapes[0]
    check_size(path, (*shape[1:], bands), height * width)
    least = (bands, _LEAST_CHUNK_SIDE, _LEAST_CHUNK_SIDE)
    chunks = Chunked(path, partial(read, path.absolute(), driver), shape, (1, height, width), dtype, least)
    return lazy_stack(path, chunks, dtype, Layout("CYX", shape))


def _read_bands(path: Path, driver: str, box: Window) -> np.ndarray:
    window = (box.top, box.bottom), (box.left, box.right)
    with _opened(path, driver) as raster:
        if len(set(raster.dtypes)) == 1:
            return raster.read(window=window)
        return np.stack([raster.read(band, window=window) for band in raster.indexes])


def _read_mask(path: Path, driver: str, box: Window) -> np.ndarray:
    with _opened(path, driver) as raster:
        return raster.dataset_mask(window=((box.top, box.bottom), (box.left, box.right)))[None]
