"""PASCAL VOC boxes: one XML file for each image, with corners counted from 1 and ends included."""

import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.shapes.assembly import assemble, in_wanted_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, check_stated_size
from labelfield.annotations.shapes.geometry import points, polygon, rectangle
from labelfield.annotations.text import read_xml
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource

_ROOT = re.compile(rb"<annotation[\s>/]")


def find(index: FileIndex) -> list[Path]:
    """The XML files of each folder that has a VOC file, apart from GIS side files."""
    files = [one for one in index.labels(".xml") if not one.name.lower().endswith((".aux.xml", ".shp.xml"))]
    folders = index.folders_with(files, _ROOT)
    return [file for file in files if file.parent in folders]


def read(index: FileIndex, files: list[Path]) -> Dataset:
    # The <filename> inside is not used: it goes stale when files are renamed or copied.
    pairs = ImageFinder(index).pair(files)
    drawings = [Drawing(pair.label, pair.image, partial(_shapes, pair.label)) for pair in pairs]
    return assemble(index, in_wanted_split(index, drawings, "Main"))


def _shapes(file: Path, image: ImageSource) -> list[Shape]:
    root = read_xml(file)
    if root.tag != "annotation":
        raise ValueError(f"a VOC file starts with <annotation>, not <{root.tag}>")
    check_stated_size(image, root.findtext("size/width"), root.findtext("size/height"))
    return [_shape(item) for item in root.findall("object")]


def _shape(item: Element) -> Shape:
    name = clean_name(item.findtext("name") or "")
    if (outline := item.find("polygon")) is not None:  # Roboflow's <x1>, <y1>, <x2>...; LabelMe's <pt>.
        numbers = [part.text for part in outline.iter() if re.fullmatch(r"[xy]\d*", part.tag)]
        return Shape(name, polygon(points(numbers)))
    sides = [(item.findtext(f"bndbox/{side}") or "").strip() for side in ("xmin", "ymin", "xmax", "ymax")]
    if not any(sides):
        return Shape(name, [], "box")
    if not all(sides):
        raise ValueError(f"a box of {name!r} lacks one of xmin, ymin, xmax and ymax")
    x0, y0, x1, y1 = map(float, sides)
    if x0 == x1 and y0 == y1:  # A click with no drag.
        return Shape(name, [], "box")
    # CVAT adds a rotation, about the centre of corners that it counts from 0.
    degrees = float(item.findtext("attributes/attribute[name='rotation']/value") or 0)
    first = 0 if degrees else 1
    corner, opposite = (min(x0, x1) - first, min(y0, y1) - first), (max(x0, x1), max(y0, y1))
    return Shape(name, rectangle(corner, opposite, degrees), "box")
