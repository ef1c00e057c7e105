"""TIFF files, streamed a tile or a slice at a time, placed and scaled like the image that they describe."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from labelfield.images.containers.tiff_metadata import GEO_TAGS, NODATA_TAG, OME_UNITS
from labelfield.images.files import blocks_under
from labelfield.images.georeference import Georeference
from labelfield.images.source import ImageSource, Stack
from labelfield.images.spacing import METRES, UNKNOWN_UNIT, Spacing

_TILE = 256
_MAX_UNTILED_PIXELS = 4096**2
_MAX_CLASSIC_BYTES = 2**31
_IMAGEJ_AXES = ("", "T", "Z", "TZ")
_IMAGEJ_PIXELS = ((1, "uint8"), (1, "uint16"), (1, "float32"), (3, "uint8"))


def write_tiff(
    path: Path,
    stack: Stack,
    like: ImageSource,
    colours: np.ndarray | None = None,
    nodata: float | None = None,
) -> None:
    """Write slices of any bands, or of indices into `colours` (256, 3).

    The file is a GeoTIFF if `like` is on a map. Otherwise it is ImageJ's if ImageJ can hold it and the image
    was not OME, or else OME if there is a pixel size to keep.
    """
    first, spacing = stack.slices[0], stack.spacing or like.spacing
    height, width, bands = first.shape
    outer, shape, slices = _in_stored_order(stack)
    axes = outer + ("YX" if bands == 1 else "YXS")
    is_rgb = bands == 3 and first.dtype.kind == "u"
    options: dict[str, Any] = {
        "shape": (*shape, *first.shape)[: len(axes)],
        "dtype": first.dtype,
        "photometric": "rgb" if is_rgb else "minisblack" if colours is None else "palette",
        "planarconfig": "contig" if bands > 1 else None,
        "colormap": None if colours is None else colours.T.astype(np.uint16) * 257,
        "bigtiff": len(slices) * height * width * bands * first.dtype.itemsize > _MAX_CLASSIC_BYTES,
        "compression": "zlib",
        "maxworkers": 1,
        "metadata": {"axes": axes},
        "extratags": [] if nodata is None else [(NODATA_TAG, "s", 0, str(nodata))],
        "ome": False,
    }
    is_tiled = like.georeference is not None or height * width > _MAX_UNTILED_PIXELS
    suits_imagej = outer in _IMAGEJ_AXES and (bands, first.dtype.name) in _IMAGEJ_PIXELS
    was_ome = stack.container == "ome-tiff"
    if like.georeference is not None:
        options["extratags"] += geotiff_tags(like.georeference)
    elif suits_imagej and not (is_tiled or options["bigtiff"] or was_ome or _lacks_depth(stack, spacing)):
        options["imagej"] = True
        options["metadata"] |= _imagej_calibration(spacing)
    elif (spacing or was_ome) and set(outer) <= set("TZ"):
        options["ome"] = True
        # A random identifier would make equal results differ.
        options["metadata"] |= _ome_calibration(spacing) | {"UUID": "00000000-0000-0000-0000-000000000000"}
    if spacing is not None and like.georeference is None:
        options |= {"resolution": (1 / spacing.sizes[-1], 1 / spacing.sizes[-2]), "resolutionunit": "none"}
    if is_tiled:
        tifffile.imwrite(path, _tiles(slices), tile=(_TILE, _TILE), **options)
    else:
        page_shape = options["shape"][len(shape) :]
        tifffile.imwrite(path, (image.read().reshape(page_shape) for image in slices), **options)


def geotiff_tags(place: Georeference) -> list[tuple[int, int, int, Any]]:
    """The tags in which GDAL records a place: the code, type, count and value of each."""
    from labelfield.images.containers.gdal import tiny_geotiff

    with tifffile.TiffFile(io.BytesIO(tiny_geotiff(place))) as tiff:
        tags = [tag for tag in tiff.pages.first.tags if tag.code in GEO_TAGS]
        # tifffile takes text only if it is ASCII.
        values = [tag.value.encode() if isinstance(tag.value, str) else tag.value for tag in tags]
    return [(tag.code, int(tag.dtype), tag.count, value) for tag, value in zip(tags, values, strict=True)]


def _in_stored_order(stack: Stack) -> tuple[str, tuple[int, ...], list[ImageSource]]:
    """The axes, shape and slices of a stack, in the order that its file had."""
    order = sorted(range(len(stack.axes)), key=lambda axis: stack.stored_axes.find(stack.axes[axis]))
    numbers = np.arange(len(stack.slices)).reshape(stack.shape).transpose(order)
    return "".join(stack.axes[axis] for axis in order), numbers.shape, [stack.slices[n] for n in numbers.flat]


def _lacks_depth(stack: Stack, spacing: Spacing | None) -> bool:
    """ImageJ would take a depth that is not stated for one unit."""
    return stack.depth > 1 and spacing is not None and len(spacing.sizes) == 2


def _imagej_calibration(spacing: Spacing | None) -> dict[str, Any]:
    if spacing is None:
        return {}
    unit = spacing.unit.replace("µ", "u")
    escaped = "".join(letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in unit)
    return {"unit": escaped} | ({"spacing": spacing.sizes[0]} if len(spacing.sizes) == 3 else {})


def _ome_calibration(spacing: Spacing | None) -> dict[str, Any]:
    if spacing is None:
        return {}
    unit = spacing.unit if spacing.unit in METRES else UNKNOWN_UNIT
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip("XYZ", spacing.sizes[::-1], strict=False)}
    return sizes | {f"{key}Unit": OME_UNITS.get(unit, unit) for key in sizes}


def _tiles(slices: Sequence[ImageSource]) -> Iterator[np.ndarray]:
    for image in slices:
        for _, place in blocks_under(image.bounds, (_TILE, _TILE)):
            yield image.read(place.overlap(image.bounds))
