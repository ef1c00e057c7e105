"""TIFF files, read by the strip or tile so that a window costs only what it covers."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from labelfield.errors import InputError
from labelfield.images.arrays import from_mapped, from_raw, lazy_stack
from labelfield.images.containers.sidecars import find_sidecars
from labelfield.images.containers.tiff_metadata import GEO_TAGS, NODATA_TAG, stated_spacing
from labelfield.images.containers.tiff_series import main_series
from labelfield.images.files import (
    blocks_under,
    check_length,
    check_size,
    copy_overlap,
    reading,
    recent_blocks,
    version,
)
from labelfield.images.layout import Layout, unknown_axes
from labelfield.images.source import ImageSource, Stack, native
from labelfield.images.tiles import Window
from labelfield.images.views import Converted, from_cmyk

_UNNAMED_AXES = set("QI")
_LEAST_BLOCK_ROWS, _MOST_BLOCK_PIXELS = 64, 2**22
"""Thin strips are decoded and kept together, since each block costs some time whatever its size."""


def open_tiff(path: Path, axes: str | None, raw: bool) -> Stack:
    """The image or stack in a TIFF, at full resolution."""
    with main_series(path) as (tiff, series):
        page, layout = series.keyframe, _layout(path, series, axes, raw)
        layout.check(path)
        stack = _pixels(path, series, layout).with_spacing(stated_spacing(tiff, series))
        # ImageJ keeps a display table in the palette; the values are the measurements.
        has_palette = page.photometric == PHOTOMETRIC.PALETTE and (raw or not tiff.is_imagej)
        palette = _palette(page) if has_palette else None
        has_alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        for source in stack.slices:
            source.palette, source.has_alpha = palette, has_alpha and source.bands == page.samplesperpixel
            source.orientation = page.tags.valueof("Orientation")
        has_mask = any(other.keyframe.is_mask for other in tiff.series)
        if has_mask or any(code in page.tags for code in (*GEO_TAGS, NODATA_TAG)) or find_sidecars(path):
            from labelfield.images.containers.gdal import describe

            describe(stack.slices, path, "GTiff")
        return stack._replace(
            slices=tuple(_in_its_colour_model(source, page, raw) for source in stack.slices),
            container="ome-tiff" if series.kind == "ome" else "",
        )


def _layout(path: Path, series: tifffile.TiffPageSeries, given: str | None, raw: bool) -> Layout:
    axes, shape = series.axes, series.shape
    is_unnamed = any(letter in _UNNAMED_AXES and size > 1 for letter, size in zip(axes, shape, strict=True))
    # Unless told otherwise, tifffile saves three or four slices as the planes of one colour picture.
    if raw and axes == "SYX" and shape[0] <= 4 and series.kind == "shaped":
        is_unnamed = "axes" not in (series.keyframe.parent.shaped_metadata or [{}])[0]
    if given is not None and len(given) == len(axes) - 1 and axes.endswith("S"):
        given += "S"
    if given is not None and len(given) == len(axes) and (is_unnamed or given.find("YX") == axes.find("YX")):
        return Layout(given, shape)
    if is_unnamed:
        raise unknown_axes(path, shape)
    return Layout(axes, shape)


def _pixels(path: Path, series: tifffile.TiffPageSeries, layout: Layout) -> Stack:
    """The stored values, through the quickest reader that gets them right."""
    page, file = series.keyframe, path.absolute()
    if not series.is_multifile and series.dataoffset is not None and page.is_final:
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        return lazy_stack(path, from_raw(path, dtype, series.dataoffset, series.shape), dtype, layout)
    if len(series) * page.size < series.size or (series.kind == "ome" and None in series.pages):
        raise InputError(f"{path}: some of its pages, or other files of its set, are missing")
    if _needs_gdal(page) and len(series) == 1 and not layout.slice_axes:
        from labelfield.images.containers.gdal import open_raster

        return open_raster(path, "GTiff")
    is_plain = layout.axes.find("YX") == series.axes.find("YX") and page.imagedepth == 1
    if is_plain and series.dtype.kind != "c":
        planes = layout.arranged(_plane_numbers(series))
        planes = planes.reshape(-1, planes.shape[-1]).tolist()
        return layout.stack(str(path), [_SegmentedSource(path, page, layout, numbers) for numbers in planes])
    check_size(path, layout.image_shape, series.size // layout.image_shape[2])
    return lazy_stack(path, from_mapped(partial(_decode_whole, file)), series.dtype, layout)


def _needs_gdal(page: tifffile.TiffPage) -> bool:
    """tifffile drops LERC's mask, and takes the bands of any JPEG for a picture's interleaved colours."""
    is_picture = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED)
    is_usual = page.samplesperpixel == 1 or (is_picture and page.planarconfig == PLANARCONFIG.CONTIG)
    return page.compression == COMPRESSION.LERC or (page.compression == COMPRESSION.JPEG and not is_usual)


def _decode_whole(file: Path) -> np.ndarray:
    def decode() -> np.ndarray:
        with main_series(file) as (_, series):
            return series.asarray(maxworkers=1)

    return recent_blocks.get((file, version(file)), decode)


def _plane_numbers(series: tifffile.TiffPageSeries) -> np.ndarray:
    """The number of each plane, in an array of the series' shape but one pixel high and wide."""
    after_x = series.axes.index("X") + 1
    shape = (*series.shape[: after_x - 2], *[1] * (len(series.shape) - after_x + 2))
    return np.arange(np.prod(shape)).reshape(shape)


class _Page(NamedTuple):
    """Where a page's strips or tiles are, and how to decode one."""

    file: Path
    offsets: Sequence[int]
    lengths: Sequence[int]
    decode: Callable[..., Any]


@lru_cache(maxsize=16)
def _pages(file: Path, _version: object) -> list[_Page]:
    with main_series(file) as (_, series):
        pages: list[Any] = [page for page in series if page is not None]
        if len(pages) < len(series):
            raise EOFError("some pages are missing")
        return list(map(_located, pages))


def _located(page: Any) -> _Page:
    decode = partial(page.keyframe.decode, jpegtables=page.jpegtables, jpegheader=page.keyframe.jpegheader)
    return _Page(Path(page.parent.filehandle.path), page.dataoffsets, page.databytecounts, decode)


class _SegmentedSource(ImageSource):
    """One slice. `planes` numbers the planes that hold its bands, counting through all the pages."""

    def __init__(self, path: Path, page: tifffile.TiffPage, layout: Layout, planes: list[int]) -> None:
        self.path, self.name, self._file = path, str(path), path.absolute()
        self.shape, self.dtype = layout.image_shape, native(np.dtype(page.dtype))
        self._planes, self._planes_per_page, self._samples = planes, page.shaped[0], page.shaped[-1]
        self._step = (page.tilelength or page.rowsperstrip, page.tilewidth or self.shape[1])
        check_size(path, self.shape, area := self._step[0] * self._step[1])
        strips = min(_LEAST_BLOCK_ROWS // self._step[0], _MOST_BLOCK_PIXELS // area)
        self._per_block = 1 if page.is_tiled else max(strips, 1)
        self._was_read = False

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        pixels = np.empty((*window.shape, self.bands), self.dtype)
        with reading(self.name):
            pages = _pages(self._file, version(self._file))
            for index, plane in enumerate(self._planes):
                page, plane_in_page = divmod(plane, self._planes_per_page)
                bands = slice(index * self._samples, (index + 1) * self._samples)
                self._read_plane(pages[page], plane_in_page, window, pixels[..., bands])
        self._was_read = True
        return pixels

    def _read_plane(self, page: _Page, plane: int, window: Window, out: np.ndarray) -> None:
        down, across = (-(-length // step) for length, step in zip(self.grid, self._step, strict=True))
        # Keeping the blocks would be wasted on a lone read of the whole image.
        stamp, is_shared = version(page.file), self._was_read or window != self.bounds
        for (row, column), place in blocks_under(window, (self._per_block * self._step[0], self._step[1])):
            rows = range(down)[row * self._per_block :][: self._per_block]
            numbers = [(plane * down + own) * across + column for own in rows]
            decode = partial(self._decode, page, numbers)
            key = (page.file, stamp, page.offsets[numbers[0]], numbers[0])
            copy_overlap(recent_blocks.get(key, decode) if is_shared else decode(), place, out, window)

    def _decode(self, page: _Page, numbers: list[int]) -> np.ndarray:
        """One tile, or some consecutive strips."""
        check_length(page.file, max(page.offsets[number] + page.lengths[number] for number in numbers))
        parts = []
        with page.file.open("rb") as stream:
            for number in numbers:
                stream.seek(page.offsets[number])
                if data := stream.read(page.lengths[number]):
                    parts.append(page.decode(data, number)[0][0])
                else:  # A sparse file leaves out the tiles that hold nothing.
                    parts.append(np.full((*self._step, self._samples), self.nodata or 0, self.dtype))
        return np.concatenate(parts) if parts[1:] else parts[0]


def _palette(page: tifffile.TiffPage) -> np.ndarray:
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)


def _in_its_colour_model(source: ImageSource, page: tifffile.TiffPage, raw: bool) -> ImageSource:
    if page.photometric == PHOTOMETRIC.SEPARATED and source.bands == 4 and source.dtype.kind == "u":
        return from_cmyk(source)
    # To ImageJ, OME and GDAL, white as zero is only a way to display values.
    tiff = page.parent
    holds_values = raw or tiff.is_imagej or tiff.is_ome or source.georeference or source.nodata is not None
    if page.bitspersample == 1:  # It means what it shows, but tifffile marks every array of bools this way.
        holds_values = tiff.is_shaped or tiff.is_ome
    if page.photometric == PHOTOMETRIC.MINISWHITE and source.dtype.kind == "u" and not holds_values:
        return Converted(source, partial(np.subtract, source.dtype.type(2**page.bitspersample - 1)))
    return source
