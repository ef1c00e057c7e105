"""Fiji's regions of interest: a .roi file, or the ROI Manager's RoiSet.zip, for each image."""

import re
import struct
import zipfile
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import bare_stem
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.shapes.assembly import assemble, in_wanted_split
from labelfield.annotations.shapes.drawings import Drawing, Shape
from labelfield.annotations.shapes.geometry import Polygon, dots, ellipse, points, polygon, rectangle, stroke
from labelfield.annotations.text import MAX_TEXT_BYTES, read_bytes
from labelfield.classes import FOREGROUND, clean_name
from labelfield.images.source import ImageSource

if TYPE_CHECKING:
    from roifile import ImagejRoi

# The ROI Manager names a region after its position, and numbers those of one name.
_NUMBERING = re.compile(r"[-_ \d]+$")
_MEMBER = re.compile(r"(^|/)[^./][^/]*\.roi$")
_MIN_LINE_WIDTH = 1.5


def find(index: FileIndex) -> list[Path]:
    """An archive's first bytes hold the name of its first member."""
    archives = [file for file in index.labels(".zip") if b".roi" in index.opening(file, 512)]
    return sorted(index.labels(".roi") + archives)


def read(index: FileIndex, files: list[Path]) -> Dataset:
    files_of = defaultdict(list)
    for pair in ImageFinder(index).pair(files):
        files_of[pair.image].append(pair.label)
    drawings = [
        Drawing(label, image, partial(_shapes, own), is_as_displayed=False)
        for image, own in files_of.items()
        for label in (own[:1] if image else own)
    ]
    return assemble(index, in_wanted_split(index, drawings), many=2)


def _shapes(files: list[Path], image: ImageSource) -> list[Shape]:
    return [_shape(region, bare_stem(image.name)) for file in files for region in _regions(file)]


def _regions(file: Path) -> list[ImagejRoi]:
    from roifile import ImagejRoi

    try:
        if file.suffix.lower() == ".roi":
            return [ImagejRoi.frombytes(read_bytes(file))]
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _MEMBER.search(member.filename)]
            if sum(member.file_size for member in members) > MAX_TEXT_BYTES:
                raise ValueError(f"its regions hold over {MAX_TEXT_BYTES:,} bytes, which is the limit")
            regions = [ImagejRoi.frombytes(archive.read(member)) for member in members]
    except (zipfile.BadZipFile, zlib.error, struct.error, TypeError, RuntimeError, EOFError) as error:
        raise ValueError(f"{file.name} is damaged ({error})") from error
    for region, member in zip(regions, members, strict=True):
        region.name = region.name or Path(member.filename).stem
    return regions


def _shape(region: ImagejRoi, image_stem: str) -> Shape:
    """The class is the region's name less its numbering, or else its group."""
    # Fiji renames a region after the file that it is saved to, which is the image's name.
    name = "" if bare_stem(region.name) == image_stem else _NUMBERING.sub("", region.name).strip()
    name = name or (f"group {region.group}" if region.group else FOREGROUND)
    position = region.z_position or region.position
    shape = Shape(clean_name(name), [], plane=position - 1 if position else None)
    if region.subtype.name in ("TEXT", "ARROW", "IMAGE"):
        return shape
    try:
        paths = [points(path) for path in region.coordinates(multi=True) if len(path)]
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"the region {region.name!r} has curves or is damaged ({error})") from error
    kind = region.roitype.name
    if not paths:
        return shape
    if region.composite:
        return shape._replace(areas=[Polygon(*paths)])
    if kind in ("RECT", "OVAL"):
        low, high = points([region.left, region.top, region.right, region.bottom])
        if region.subpixelrect:
            low, high = points([region.xd, region.yd, region.widthd, region.heightd]).cumsum(axis=0)
        areas = rectangle(low, high) if kind == "RECT" else ellipse((low + high) / 2, (high - low) / 2)
        return shape._replace(areas=areas)
    if kind in ("POLYGON", "FREEHAND", "TRACED"):
        return shape._replace(areas=polygon(paths[0]))
    centres = np.add(paths[0], 0.5)  # Outlines run along the pixels' edges, but lines through their centres.
    width = max(region.float_stroke_width, region.stroke_width, _MIN_LINE_WIDTH)
    return shape._replace(areas=dots(centres) if kind == "POINT" else stroke(centres, width), tool="stroke")
