"""TIFF files, read by the strip or tile so that a window costs only what it covers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from labelfield.errors import InputError
from labelfield.images.arrays import ArrayFileSource, Layout, unknown_axes
from labelfield.images.files import check_size, reading, recent_blocks, version
from labelfield.images.source import ImageSource, Stack, native
from labelfield.images.tiff_metadata import georeference, nodata, spacing
from labelfield.images.tiles import Window
from labelfield.images.views import Converted, from_cmyk, upright

_UNNAMED_AXES = set("QI")


def open_tiff(path: Path, axes: str | None, raw: bool) -> Stack:
    """The slices of a TIFF's first series, at full resolution."""
    with _parse(path) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        layout = _layout(path, series, axes)
        stack = layout.stack(_reader(path, series, layout))
        place = georeference(page)
        size = place.spacing(*layout.image_shape[:2]) if place else spacing(tiff, page)
        # ImageJ keeps a display table in the palette; the values are the measurements.
        has_palette = page.photometric == PHOTOMETRIC.PALETTE and (raw or not tiff.is_imagej)
        palette = _palette(page) if has_palette else None
        has_alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        for source in stack.slices:
            source.georeference, source.spacing, source.nodata = place, size, nodata(page)
            source.palette, source.has_alpha = palette, has_alpha and source.shape[2] == page.samplesperpixel
        return stack._replace(slices=tuple(_as_displayed(source, page, raw) for source in stack.slices))


def _parse(path: Path) -> tifffile.TiffFile:
    with ExitStack() as unless_kept:
        tiff = unless_kept.enter_context(tifffile.TiffFile(path))
        first, *others = tiff.series
        if not any(other.shape == first.shape and other.dtype == first.dtype for other in others):
            unless_kept.pop_all()
            return tiff
        if not tiff.is_shaped:
            raise InputError(
                f"{path}: it holds {len(tiff.series)} separate images; save one stack, or one to a file"
            )
    # Pages that were appended one by one each claim to be the whole array.
    return tifffile.TiffFile(path, is_shaped=False)


def _layout(path: Path, series: tifffile.TiffPageSeries, given: str | None) -> Layout:
    axes, shape = series.axes, series.shape
    is_unnamed = any(letter in _UNNAMED_AXES and size > 1 for letter, size in zip(axes, shape, strict=True))
    if given is not None and len(given) == len(axes) - 1 and axes.endswith("S"):
        given += "S"
    if given is not None and len(given) == len(axes) and (is_unnamed or given.find("YX") == axes.find("YX")):
        return Layout(given, shape)
    if is_unnamed:
        raise unknown_axes(path, shape)
    return Layout(axes, shape)


def _reader(
    path: Path, series: tifffile.TiffPageSeries, layout: Layout
) -> Callable[[tuple[int, ...]], ImageSource]:
    page, file = series.keyframe, path.absolute()
    if series.dataoffset is not None and page.is_final:
        if series.dataoffset + series.nbytes > file.stat().st_size:
            raise InputError(f"{path}: cannot read the image: it is truncated")
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        load = partial(np.memmap, file, dtype, "r", series.dataoffset, series.shape)
        return partial(ArrayFileSource, path, load, dtype, layout)
    is_plain = layout.axes.find("YX") == series.axes.find("YX") and page.imagedepth == 1
    if is_plain and not series.is_multifile and series.dtype.kind != "c":
        return partial(_SegmentedSource, path, page, layout, _plane_numbers(series))
    check_size(path, layout.image_shape, series.size // layout.image_shape[2])
    return partial(ArrayFileSource, path, partial(_decode_whole, file), series.dtype, layout)


def _decode_whole(file: Path) -> np.ndarray:
    def decode() -> np.ndarray:
        with _parse(file) as tiff:
            return tiff.asarray(maxworkers=1)

    return recent_blocks.get((file, version(file)), decode)


def _plane_numbers(series: tifffile.TiffPageSeries) -> np.ndarray:
    """The series with one pixel to a plane, holding the plane's place among all the pages' planes."""
    after_x = series.axes.index("X") + 1
    shape = (*series.shape[: after_x - 2], *[1] * (len(series.shape) - after_x + 2))
    return np.arange(np.prod(shape)).reshape(shape)


class _Segments(NamedTuple):
    """Where each page's strips or tiles are, and how to decode one."""

    decode: Callable[..., Any]
    offsets: list[Sequence[int]]
    lengths: list[Sequence[int]]


@lru_cache(maxsize=16)
def _segments(file: Path, _version: object) -> _Segments:
    with _parse(file) as tiff:
        series = tiff.series[0]
        first, pages = series.keyframe, [page for page in series if page is not None]
        if len(pages) < len(series):
            raise EOFError("some pages are missing")
        return _Segments(
            partial(first.decode, jpegtables=first.jpegtables, jpegheader=first.jpegheader),
            [page.dataoffsets for page in pages],
            [page.databytecounts for page in pages],
        )


class _SegmentedSource(ImageSource):
    def __init__(
        self,
        path: Path,
        page: tifffile.TiffPage,
        layout: Layout,
        planes: np.ndarray,
        position: tuple[int, ...],
    ) -> None:
        self.path, self.name, self._file = path, str(path), path.absolute()
        self.shape, self.dtype = layout.image_shape, native(np.dtype(page.dtype))
        self._planes = layout.slice_of(planes, position).ravel().tolist()
        self._planes_per_page, self._samples = page.shaped[0], page.shaped[-1]
        self._step = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, self.shape[1])
        )
        check_size(path, self.shape, self._step[0] * self._step[1])

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        pixels = np.empty((*window.shape, self.shape[2]), self.dtype)
        with reading(Path(self.name)), self._file.open("rb") as stream:
            for index, plane in enumerate(self._planes):
                bands = slice(index * self._samples, (index + 1) * self._samples)
                self._read_plane(stream, plane, window, pixels[..., bands])
        return pixels

    def _read_plane(self, stream: BinaryIO, plane: int, window: Window, out: np.ndarray) -> None:
        stamp = version(self._file)
        segments = _segments(self._file, stamp)
        page, plane_in_page = divmod(plane, self._planes_per_page)
        height, width = self._step
        down, across = -(-self.shape[0] // height), -(-self.shape[1] // width)
        rows = range(window.top // height, -(-window.bottom // height))
        columns = range(window.left // width, -(-window.right // width))
        for row, column in product(rows, columns):
            number = (plane_in_page * down + row) * across + column
            decode = partial(self._decode, stream, segments, page, number)
            is_shared = window != self.bounds
            block = recent_blocks.get((self._file, stamp, page, number), decode) if is_shared else decode()
            place = Window(row * height, column * width, (row + 1) * height, (column + 1) * width)
            shared = place.overlap(window)
            out[shared.within(window).slices] = block[shared.within(place).slices]

    def _decode(self, stream: BinaryIO, segments: _Segments, page: int, number: int) -> np.ndarray:
        offset, length = segments.offsets[page][number], segments.lengths[page][number]
        if length == 0:  # A sparse file leaves out the tiles that hold nothing.
            return np.full((*self._step, self._samples), self.nodata or 0, self.dtype)
        stream.seek(offset)
        data = stream.read(length)
        if len(data) < length:
            raise EOFError("the file ends early")
        return segments.decode(data, number)[0][0]


def _palette(page: tifffile.TiffPage) -> np.ndarray:
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)


def _as_displayed(source: ImageSource, page: tifffile.TiffPage, raw: bool) -> ImageSource:
    if page.photometric == PHOTOMETRIC.SEPARATED and source.shape[2] == 4 and source.dtype.kind == "u":
        source = from_cmyk(source)
    if page.photometric == PHOTOMETRIC.MINISWHITE and source.dtype.kind == "u" and not raw:
        source = Converted(source, partial(np.subtract, source.dtype.type(2**page.bitspersample - 1)))
    # Map coordinates refer to the pixels as they are stored.
    return source if source.georeference else upright(source, page.tags.valueof("Orientation"))
