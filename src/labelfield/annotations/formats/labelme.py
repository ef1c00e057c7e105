"""LabelMe: one JSON file for each image."""

import base64
import hashlib
import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from PIL import Image

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.shapes.assembly import assemble, in_wanted_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, check_stated_size, join_groups
from labelfield.annotations.shapes.geometry import Runs, dots, ellipse, points, polygon, rectangle, stroke
from labelfield.annotations.text import read_json, validated
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource
from labelfield.runtime.files import atomic, cache_folder

# As LabelMe draws a line when it makes masks.
_LINE_WIDTH = 10


class _Shape(Struct):
    label: str | int
    points: Any
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _File(Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | str | None = None
    image_height: float | str | None = None


def find(index: FileIndex) -> list[Path]:
    return json_files(index, "labelme")


def read(index: FileIndex, files: list[Path]) -> Dataset:
    finder = ImageFinder(index)
    drawings = [Drawing(file, _image_of(index, finder, file), partial(_shapes, file)) for file in files]
    return assemble(index, in_wanted_split(index, drawings))


def _image_of(index: FileIndex, finder: ImageFinder, file: Path) -> Path | None:
    """The image of the file's own stem, which survives renaming; else the one that it names or holds."""
    if finder.has_one_of_stem(file) and (image := finder.namesake(file)):
        return image
    with index.diagnostics.reading(file):
        content = validated(read_json(file), _File)
        image = finder.named(content.image_path or file.stem, file) or finder.namesake(file)
        return image or (_unpack(file, content.image_data) if content.image_data else None)
    return None


def _unpack(file: Path, encoded: str) -> Path:
    """Keep an embedded image in the cache, so that it can be read like any other."""
    content = base64.b64decode(encoded)
    suffix = ".jpg" if content.startswith(b"\xff\xd8") else ".png"
    path = cache_folder() / "embedded" / hashlib.sha256(content).hexdigest() / f"{file.stem}{suffix}"
    if not path.exists():
        with atomic(path) as partial_path:
            partial_path.write_bytes(content)
    return path


def _shapes(file: Path, image: ImageSource) -> list[Shape]:
    content = validated(read_json(file), _File)
    check_stated_size(image, content.image_width, content.image_height)
    return join_groups((shape.group_id, _shape(shape)) for shape in content.shapes)


def _shape(shape: _Shape) -> Shape:
    name, corners = clean_name(shape.label), points(shape.points)
    match shape.shape_type or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return Shape(name, polygon(corners))
        case "rectangle" | "circle" | "mask" if len(corners) < 2:
            return Shape(name, [])
        case "rectangle":
            return Shape(name, rectangle(corners.min(axis=0), corners.max(axis=0)), "box")
        case "circle":
            return Shape(name, ellipse(corners[0], np.linalg.norm(corners[1] - corners[0])))
        case "line" | "linestrip":
            return Shape(name, stroke(corners, _LINE_WIDTH), "stroke")
        case "point" | "points":
            return Shape(name, dots(corners), "stroke")
        case "mask":
            left, top = corners.min(axis=0).astype(int).tolist()
            return Shape(name, [Runs.from_bitmap(_bitmap(shape.mask or ""), top, left)])
        case other:
            raise ValueError(f"the shape type {other!r} is not known")


def _bitmap(encoded: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
            return np.atleast_3d(np.array(picture))[..., :3].max(axis=2) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("a mask shape holds a damaged or oversized PNG") from error
