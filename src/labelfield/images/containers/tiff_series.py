"""Which of a TIFF's pages are the image. tifffile groups them into series; no series is dropped unsaid."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tifffile

from labelfield.errors import InputError
from labelfield.images.files import MAX_SLICES, check_size

# In these, the series after the first are a thumbnail, or photographs of the slide and its label.
_SLIDES = {"svs", "ndpi", "scn", "bif", "qpi", "philips", "lsm"}
_EXTRA_NAME = re.compile(r"(label|macro|overview|thumbnail)( image)?", re.IGNORECASE)
_THUMBNAIL_SIDE, _THUMBNAIL_REDUCTION = 256, 4
_MAX_PLANES = 16 * MAX_SLICES


@contextmanager
def main_series(path: Path) -> Iterator[tuple[tifffile.TiffFile, tifffile.TiffPageSeries]]:
    """The open file, and the one image or stack that it holds."""
    with tifffile.TiffFile(path) as tiff:
        _check_claims(path, tiff)
        images = _images(tiff)
        if _lacks_pages(tiff):
            raise InputError(f"{path}: cannot read the image: it is truncated, and has lost some pages")
        if len(images) == 1:
            yield tiff, images[0]
            return
        are_alike = len({(series.shape, series.dtype) for series in images}) == 1
        if not (are_alike and tiff.is_shaped):
            sizes = dict.fromkeys(" x ".join(map(str, series.shape)) for series in images[:3])
            raise InputError(
                f"{path}: it holds {len(images)} separate images ({', '.join(sizes)}); "
                "save one stack, or one image to a file"
            )
    # Pages that were appended one by one each claim to be the whole array.
    with tifffile.TiffFile(path, is_shaped=False) as tiff:
        yield tiff, tiff.series[0]


def series_files(path: Path, series: tifffile.TiffPageSeries) -> list[Path]:
    """The files that hold a series: several, for an OME set."""
    if not series.is_multifile:
        return [path]
    return list(dict.fromkeys(path.parent / page.parent.filename for page in series if page is not None))


def ome_set_files(path: Path) -> list[Path]:
    """`series_files`, quickly for the many TIFFs that name no other file."""
    with tifffile.TiffFile(path) as tiff:
        if "FileName" not in (tiff.ome_metadata or ""):
            return [path]
    with main_series(path) as (_, series):
        return series_files(path, series)


def is_slide(series: tifffile.TiffPageSeries) -> bool:
    return series.kind in _SLIDES or series.is_pyramidal


def _check_claims(path: Path, tiff: tifffile.TiffFile) -> None:
    """Refuse an absurd header before tifffile makes lists of the size that it claims."""
    page = tiff.pages.first
    check_size(path, (page.imagelength, page.imagewidth, page.samplesperpixel))
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise EOFError("it has too few strips or tiles for its size")
    imagej = tiff.imagej_metadata or {}
    claims = [
        imagej.get("images", 1),
        math.prod(imagej.get(key, 1) for key in ("channels", "slices", "frames")),
    ]
    for pixels in re.findall(r"<(?:\w+:)?Pixels\s[^>]*", tiff.ome_metadata or ""):
        claims.append(math.prod(map(int, re.findall(r"""\sSize[ZCT]\s*=\s*["'](\d+)""", pixels))))
    if max(claims) > _MAX_PLANES:
        raise InputError(f"{path}: it claims {max(claims):,} planes, and the limit is {_MAX_PLANES:,}")


def _lacks_pages(tiff: tifffile.TiffFile) -> bool:
    """tifffile only logs that a file ends early, and gives the pages that there are."""
    series, page = tiff.series[0], tiff.pages.first
    planes = (tiff.imagej_metadata or {}).get("images", 1)
    if series.kind == "shaped":
        shape = tuple((tiff.shaped_metadata or [{}])[0].get("shape", ()))
        planes = math.prod(shape) // page.size if shape[-page.ndim :] == page.shape else 1
    is_short = series.size < planes * page.size
    # A slice that another program took from a stack keeps the stack's description, but no more of its bytes.
    if is_short and tiff.filehandle.size > page.dataoffsets[0] + 2 * sum(page.databytecounts):
        return True
    if not is_short and series.kind not in ("generic", "uniform"):
        return False
    # The last page of a whole file points to no other.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _images(tiff: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    every = tiff.series
    if every[0].kind in _SLIDES:
        return every[:1]
    if tiff.is_ome and len(every) > 1:  # Each file of a set describes the whole set.
        every = [one for one in every if any(page is not None and page.parent is tiff for page in one)]
    # tifffile takes any pages that halve in size for a pyramid.
    levels = [level for one in every for level in one.levels[1:] if not level.keyframe.is_tiled]
    levels = [level for level in levels if level.kind in ("generic", "shaped")]
    largest = max(every, key=lambda one: (not one.keyframe.is_mask, one.size))
    return [one for one in every + levels if one is largest or not _is_extra(one, largest.keyframe)]


def _is_extra(series: tifffile.TiffPageSeries, main: tifffile.TiffPage) -> bool:
    """Whether a series is a mask, an overview or a thumbnail."""
    page = series.keyframe
    side, main_side = (max(one.imagelength, one.imagewidth) for one in (page, main))
    is_thumbnail = len(series) == 1 and side <= min(_THUMBNAIL_SIDE, main_side / _THUMBNAIL_REDUCTION)
    is_flagged = page.is_reduced or page.is_mask or page.is_subifd
    return bool(is_flagged or is_thumbnail or _EXTRA_NAME.fullmatch(series.name))
