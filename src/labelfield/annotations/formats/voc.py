"""PASCAL VOC boxes: one XML file for each image, with corners counted from 1 and ends included."""

import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import fold
from labelfield.annotations.files.pairing import note_unlabelled_images
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, assemble, check_stated_size
from labelfield.annotations.shapes.geometry import points, polygon, rectangle
from labelfield.annotations.text import read_bytes
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource

_ROOT = re.compile(rb"<annotation[\s>/]")


def find(index: FileIndex) -> list[Path]:
    """The XML files of each folder that has a VOC file, apart from GIS side files."""
    files = [
        file for file in index.labels(".xml") if not file.name.lower().endswith((".aux.xml", ".shp.xml"))
    ]
    folders = index.folders_with(files, _ROOT)
    return [file for file in files if file.parent in folders]


def read(index: FileIndex, files: list[Path]) -> Dataset:
    # The <filename> inside is not used: it goes stale when files are renamed or copied.
    images = [index.nearest(index.images_by_stem.get(fold(file.stem), []), file) for file in files]
    drawings = [
        Drawing(file, image, partial(_shapes, file)) for file, image in zip(files, images, strict=True)
    ]
    splits = Splits(index, "Main")
    choice = choose_split(index, [(drawing, splits.of(drawing.label, drawing.image)) for drawing in drawings])
    note_unlabelled_images(index, choice.items, spare=images)
    return assemble(index, choice)


def _shapes(file: Path, image: ImageSource) -> list[Shape]:
    try:
        root = ElementTree.fromstring(read_bytes(file).lstrip(b" \t\r\n"))
    except (ParseError, LookupError) as error:
        raise ValueError(f"malformed XML: {error}") from error
    except DefusedXmlException as error:
        raise ValueError("it declares XML entities, which are not expanded") from error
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
    return Shape(name, polygon(rectangle(min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1))), "box")
