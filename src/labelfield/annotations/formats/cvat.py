"""CVAT's own XML, "CVAT for images": one file for a task or a project."""

import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import split_named
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.formats import voc
from labelfield.annotations.shapes.assembly import assemble
from labelfield.annotations.shapes.drawings import Drawing, Shape, check_stated_size, join_groups
from labelfield.annotations.shapes.geometry import Runs, dots, ellipse, points, polygon, rectangle, stroke
from labelfield.annotations.text import MAX_JSON_BYTES, read_xml
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

_ROOT = re.compile(rb"<annotations[\s>]")
_LINE_WIDTH = 3


def find(index: FileIndex) -> list[Path]:
    """VOC's files may be thousands, and are not all opened to see that they are not CVAT's."""
    taken = set() if index.options.format else set(voc.find(index))
    return [file for file in index.labels(".xml") if file not in taken and _ROOT.search(index.opening(file))]


def read(index: FileIndex, files: list[Path]) -> Dataset:
    finder, splits, rows, declared = ImageFinder(index), Splits(index), [], []
    for file in files:
        with index.diagnostics.reading(file):
            root = read_xml(file, MAX_JSON_BYTES)
            if root.find("track") is not None:
                raise ValueError('the tracks of "CVAT for video" are not read; export "CVAT for images"')
            labels = (item for item in root.iterfind("meta//labels/label") if item.findtext("type") != "tag")
            declared += [clean_name(label.findtext("name")) for label in labels]
            for entry in root.iterfind("image"):
                name, subset = entry.get("name", ""), entry.get("subset", "")
                image = finder.named(f"{subset or '.'}/{name}", file)
                drawing = Drawing(file if image else file / name, image, partial(_shapes, index, entry))
                split = split_named(subset)
                rows.append((drawing, {split} if split else splits.of(file, image)))
    return assemble(index, choose_split(index, rows), declared)


def _shapes(index: FileIndex, entry: Element, image: ImageSource) -> list[Shape]:
    """The shapes from the lowest layer up."""
    check_stated_size(image, entry.get("width"), entry.get("height"))
    shapes = []
    for item in sorted(entry, key=lambda item: int(item.get("z_order", 0))):
        if shape := _shape(item):
            shapes.append((int(item.get("group_id", 0)) or None, shape))
        elif item.tag != "tag":
            index.diagnostics.skip(f"shapes of the kind <{item.tag}>", entry.get("name", ""))
    return join_groups(shapes)


def _shape(item: Element) -> Shape | None:
    def numbers(*attributes: str) -> np.ndarray:
        if lacking := [attribute for attribute in attributes if attribute not in item.attrib]:
            raise ValueError(f"a <{item.tag}> lacks its {lacking[0]}")
        return points(re.split("[,;]", ",".join(map(item.attrib.__getitem__, attributes))))

    name, degrees = clean_name(item.get("label")), float(item.get("rotation", 0))
    match item.tag:
        case "polygon":
            return Shape(name, polygon(numbers("points")))
        case "box":
            corner, opposite = numbers("xtl", "ytl", "xbr", "ybr")
            return Shape(name, rectangle(corner, opposite, degrees), "box")
        case "ellipse":
            centre, radii = numbers("cx", "cy", "rx", "ry")
            return Shape(name, ellipse(centre, radii, degrees))
        case "mask":
            corner, size = numbers("top", "left", "height", "width").astype(int)
            lengths = [int(length) for length in item.get("rle", "").split(",")]
            return Shape(name, [Runs(lengths, Window(*corner.tolist(), *(corner + size).tolist()))])
        case "polyline":
            return Shape(name, stroke(numbers("points"), _LINE_WIDTH), "stroke")
        case "points":
            return Shape(name, dots(numbers("points")), "stroke")
    return None
