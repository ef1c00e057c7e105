"""Which of a TIFF's pages are the image. tifffile groups them into series, and none is dropped silently."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from html import unescape
from pathlib import Path

import tifffile

from labelfield.errors import InputError
from labelfield.images.files import MAX_SLICES, check_size

# In these, the series after the first are a thumbnail, or photographs of the slide and its label.
_SLIDES = {"svs", "ndpi", "scn", "bif", "qpi", "philips", "lsm"}
_EXTRA_NAME = re.compile(r"(label|macro|overview|thumbnail)( image)?", re.IGNORECASE)
_THUMBNAIL_SIDE, _THUMBNAIL_REDUCTION = 256, 4
_MAX_PLANES = 16 * MAX_SLICES
_OME_IMAGE = re.compile(r"<((?:\w+:)?Image)\s[^>]*(?<!/)>.*?</\1>", re.DOTALL)
_OME_FILE_NAME = re.compile(r'\sFileName="([^"]*)"')


@contextmanager
def main_series(path: Path) -> Iterator[tuple[tifffile.TiffFile, tifffile.TiffPageSeries]]:
    """The open file, and the one image or stack that it holds."""
    with _open(path) as tiff:
        planes = _claimed_planes(path, tiff)
        if planes > 1 and _is_lone_slice(tiff):
            yield tiff, tifffile.TiffPageSeries([tiff.pages.first], kind="ome" if tiff.is_ome else "generic")
            return
        images = _images(tiff)
        if _lacks_pages(tiff, planes):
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


def ome_set_files(path: Path) -> list[Path]:
    """The files that hold a TIFF's image: several, for an OME set."""
    with tifffile.TiffFile(path) as tiff:
        if "FileName" not in (tiff.ome_metadata or ""):
            return [path]
    with main_series(path) as (_, series):
        names = [page.parent.filename for page in series if page is not None] if series.is_multifile else []
    return [path.parent / name for name in dict.fromkeys(names)] or [path]


def is_slide(series: tifffile.TiffPageSeries) -> bool:
    return series.kind in _SLIDES or series.is_pyramidal


def _open(path: Path) -> tifffile.TiffFile:
    """Each file of an OME set describes them all. tifffile would open every one, so it sees only its own."""
    tiff = tifffile.TiffFile(path)
    xml = tiff.ome_metadata or ""
    if len(set(_OME_FILE_NAME.findall(xml))) < 2:
        return tiff
    tiff.close()
    uuid = re.search(r'OME\s[^>]*?\bUUID="([^"]+)"', xml)

    def if_own(image: re.Match[str]) -> str:
        names = {unescape(name).lower() for name in _OME_FILE_NAME.findall(image[0])}
        is_own = not names or path.name.lower() in names or (uuid and f">{uuid[1]}<" in image[0])
        return image[0] if is_own else ""

    own = _OME_IMAGE.sub(if_own, xml)
    return tifffile.TiffFile(path, omexml=own if _OME_IMAGE.search(own) else None)


def _claimed_planes(path: Path, tiff: tifffile.TiffFile) -> int:
    """The planes that a file's description claims. An absurd header is refused before tifffile uses it."""
    page = tiff.pages.first
    check_size(path, (page.imagelength, page.imagewidth, page.samplesperpixel))
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise EOFError("it has too few strips or tiles for its size")
    imagej = tiff.imagej_metadata or {}
    hyperstack = math.prod(imagej.get(key, 1) for key in ("channels", "slices", "frames"))
    claims = [imagej.get("images", 1), hyperstack]
    for pixels in re.findall(r"<(?:\w+:)?Pixels\s[^>]*", tiff.ome_metadata or ""):
        sizes = map(int, re.findall(r"""\sSize[ZCT]\s*=\s*["'](\d+)""", pixels))
        claims.append(math.prod(sizes) // page.samplesperpixel)
    if max(claims) > _MAX_PLANES:
        raise InputError(f"{path}: it claims {max(claims):,} planes, and the limit is {_MAX_PLANES:,}")
    shape = tuple((tiff.shaped_metadata or [{}])[0].get("shape", ()))
    return max(*claims, math.prod(shape[: -page.ndim]) if shape[-page.ndim :] == page.shape else 1)


def _is_lone_slice(tiff: tifffile.TiffFile) -> bool:
    """Whether a file is one whole page, as when a program saves a slice with the description of its stack."""
    is_in_set = len(set(_OME_FILE_NAME.findall(tiff.ome_metadata or ""))) > 1
    return not (tiff.pages.is_multipage or is_in_set or _has_unlisted_planes(tiff) or _is_cut_short(tiff))


def _has_unlisted_planes(tiff: tifffile.TiffFile) -> bool:
    """ImageJ and tifffile may list only the first page of an uncompressed stack. The rest follow it."""
    page = tiff.pages.first
    is_longer = tiff.filehandle.size > page.dataoffsets[0] + 2 * sum(page.databytecounts)
    return is_longer and page.is_contiguous and page.offset < page.dataoffsets[0] and not tiff.is_ome


def _is_cut_short(tiff: tifffile.TiffFile) -> bool:
    """The last page of a whole file points to no other."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _lacks_pages(tiff: tifffile.TiffFile, planes: int) -> bool:
    """tifffile only logs that a file ends early, and gives the pages that there are."""
    series = tiff.series[0]
    is_short = not tiff.is_ome and series.size < planes * tiff.pages.first.size
    return is_short or (series.kind in ("generic", "uniform") and _is_cut_short(tiff))


def _images(tiff: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    every = list(tiff.series)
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
