"""LabelMe: one JSON file for each image."""

import base64
import hashlib
import io
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.naming import fold
from labelfield.annotations.files.pairing import note_unlabelled_images
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, assemble, check_stated_size
from labelfield.annotations.shapes.geometry import Polygon, Runs, ellipse, points, polygon, rectangle, stroke
from labelfield.annotations.text import read_json
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource
from labelfield.runtime.files import atomic, cache_folder

# As LabelMe draws them when it makes masks.
_LINE_WIDTH, _POINT_RADIUS = 10, 5


def find(index: FileIndex) -> list[Path]:
    return json_files(index, "labelme")


def read(index: FileIndex, files: list[Path]) -> Dataset:
    drawings = [Drawing(file, _image_of(index, file), partial(_shapes, file)) for file in files]
    splits = Splits(index)
    choice = choose_split(index, [(drawing, splits.of(drawing.label, drawing.image)) for drawing in drawings])
    note_unlabelled_images(index, choice.items, spare=[drawing.image for drawing in drawings])
    return assemble(index, choice)


def _image_of(index: FileIndex, file: Path) -> Path | None:
    """The image of the file's own stem, which survives renaming; else the one that it names or holds."""
    namesakes = index.images_by_stem.get(fold(file.stem), [])
    if len(namesakes) == 1 and (image := index.nearest(namesakes, file)):
        return image
    with index.diagnostics.reading(file):
        content = read_json(file)
        image = index.find_image(content.get("imagePath") or file.stem, file) or index.nearest(
            namesakes, file
        )
        return image or (_unpack(file, content["imageData"]) if content.get("imageData") else None)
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
    content = read_json(file)
    check_stated_size(image, content.get("imageWidth"), content.get("imageHeight"))
    return [_shape(shape) for shape in content["shapes"]]


def _shape(shape: dict[str, Any]) -> Shape:
    name, corners = clean_name(shape["label"]), points(shape["points"])
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            return Shape(name, polygon(corners))
        case "rectangle" | "circle" | "mask" if len(corners) < 2:
            return Shape(name, [])
        case "rectangle":
            return Shape(name, polygon(rectangle(*corners.min(axis=0), *corners.max(axis=0))), "box")
        case "circle":
            radius = float(np.linalg.norm(corners[1] - corners[0]))
            return Shape(name, polygon(ellipse(corners[0], radius, radius)))
        case "line" | "linestrip":
            return Shape(name, stroke(corners, _LINE_WIDTH), "stroke")
        case "point" | "points":
            return Shape(
                name, [Polygon(ellipse(at, _POINT_RADIUS, _POINT_RADIUS)) for at in corners], "stroke"
            )
        case "mask":
            left, top = corners.min(axis=0).astype(int).tolist()
            return Shape(name, [Runs.from_bitmap(_bitmap(shape["mask"]), top, left)])
        case other:
            raise ValueError(f"the shape type {other!r} is not known")


def _bitmap(encoded: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
            return np.atleast_3d(np.array(picture))[..., :3].max(axis=2) > 0
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("a mask shape holds a damaged or oversized PNG") from error
