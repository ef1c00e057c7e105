"""TIFF files, streamed a tile or a slice at a time, placed and scaled like the image that they describe."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from labelfield.images.source import ImageSource, Stack
from labelfield.images.tiff_metadata import NODATA_TAG
from labelfield.images.tiles import Window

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
    """Write slices of any bands, or of indices into `colours` (256, 3)."""
    first = stack.slices[0]
    height, width, bands = first.shape
    axes = stack.axes + ("YX" if bands == 1 else "YXS")
    options: dict[str, Any] = {
        "shape": (*stack.shape, *first.shape)[: len(axes)],
        "dtype": first.dtype,
        "photometric": "rgb" if bands == 3 else "minisblack" if colours is None else "palette",
        "planarconfig": "contig" if bands > 1 else None,
        "colormap": None if colours is None else colours.T.astype(np.uint16) * 257,
        "bigtiff": len(stack.slices) * height * width * bands * first.dtype.itemsize > _MAX_CLASSIC_BYTES,
        "compression": "zlib",
        "maxworkers": 1,
        "metadata": {"axes": axes},
        "extratags": [] if nodata is None else [(NODATA_TAG, "s", 0, str(nodata))],
    }
    if like.georeference is not None:
        options["extratags"] += [_encoded(*tag) for tag in like.georeference.tags]
    elif like.spacing is not None:
        options["resolution"] = (1 / like.spacing.sizes[-1], 1 / like.spacing.sizes[-2])
        options["resolutionunit"] = "none"
        options["metadata"]["unit"] = like.spacing.unit.replace("µ", "u").encode("unicode_escape").decode()
    if like.georeference is not None or height * width > _MAX_UNTILED_PIXELS:
        tifffile.imwrite(path, _tiles(stack), tile=(_TILE, _TILE), **options)
        return
    suits_imagej = stack.axes in _IMAGEJ_AXES and (bands, first.dtype.name) in _IMAGEJ_PIXELS
    pages = (image.read().reshape(options["shape"][len(stack.shape) :]) for image in stack.slices)
    tifffile.imwrite(path, pages, imagej=suits_imagej and not options["bigtiff"], **options)


def _encoded(code: int, kind: int, count: int, value: Any) -> tuple[int, int, int, Any]:
    return (
        code,
        kind,
        count,
        value.encode() if isinstance(value, str) else value,
    )  # tifffile takes only ASCII.


def _tiles(stack: Stack) -> Iterator[np.ndarray]:
    for image in stack.slices:
        for top in range(0, image.shape[0], _TILE):
            for left in range(0, image.shape[1], _TILE):
                yield image.read(Window(top, left, top + _TILE, left + _TILE).overlap(image.bounds))
