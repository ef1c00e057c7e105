"""Label Studio's JSON export: tasks whose regions are in percent of the image's size."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex, is_image
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.naming import stem_of
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, assemble, check_stated_size
from labelfield.annotations.shapes.geometry import Runs, ellipse, points, polygon, rectangle, rotated
from labelfield.annotations.text import read_json
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource

Record = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_POINT_RADIUS = 5


def find(index: FileIndex) -> list[Path]:
    return json_files(index, "labelstudio")


def read(index: FileIndex, files: list[Path]) -> Dataset:
    uploads: dict[str, list[Path]] = defaultdict(list)
    for stem, images in index.images_by_stem.items():
        uploads[_as_uploaded(stem)] += images
    drawings = []
    for file in files:
        with index.diagnostics.reading(file):
            content = read_json(file)
            for task in content if isinstance(content, list) else [content]:
                name, regions = _image_name(task), _regions(index, task)
                if regions is None:
                    index.diagnostics.skip("tasks with no finished annotation", Path(name).name)
                    continue
                namesakes = uploads.get(_as_uploaded(stem_of(name)), [])
                image = index.find_image(name.lstrip("/"), file) or index.nearest(namesakes, file)
                drawings.append(
                    Drawing(file if image else file / Path(name).name, image, partial(_shapes, regions))
                )
    splits = Splits(index)
    return assemble(
        index, choose_split(index, [(item, splits.of(item.label, item.image)) for item in drawings])
    )


def _as_uploaded(stem: str) -> str:
    """A stem as an upload leaves it, with underscores for spaces and no brackets, less the added prefix."""
    return re.sub(r"[^-\w.]", "", _UPLOAD_PREFIX.sub("", stem).replace(" ", "_"))


def _image_name(task: Record) -> str:
    """The path in the address of a task's image. The address itself is never opened."""
    data = task.get("data", task)
    for key in sorted(data, key=lambda key: key != "image"):
        if isinstance(data[key], str):
            address = urlsplit(data[key])
            local_file = parse_qs(address.query).get("d")
            name = (local_file[0] if local_file else unquote(address.path)).replace("\\", "/")
            if key == "image" or is_image(Path(name)):
                return name
    raise ValueError(f"task {task.get('id')} names no image")


def _regions(index: FileIndex, task: Record) -> list[Record] | None:
    """The regions of a task's ground truth, or else of its latest annotation. None if it has neither."""
    if "data" not in task:  # The JSON-MIN export keeps only each region's value.
        values = [item for field in task.values() if isinstance(field, list) for item in field]
        regions = [{**value, "value": value} for value in values if isinstance(value, dict)]
        return regions or None
    annotations = task.get("annotations") or task.get("completions") or []
    finished = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if len(finished) > 1:
        index.diagnostics.decide(
            "of a task's several annotations, the ground truth or else the latest is read"
        )
    ranked = sorted(
        finished, key=lambda item: (bool(item.get("ground_truth")), str(item.get("updated_at", "")))
    )
    return ranked[-1]["result"] if ranked else None


def _shapes(regions: list[Record], image: ImageSource) -> list[Shape]:
    # With a separate <Labels> tag, a region's geometry and its label are two results with one id.
    merged: dict[object, Record] = defaultdict(dict)
    for place, region in enumerate(regions):
        if "value" in region:
            check_stated_size(image, region.get("original_width"), region.get("original_height"))
            merged[region.get("id", place)] |= {
                "from_name": region.get("from_name", "region"),
                **region["value"],
            }
    return [shape for value in merged.values() if (shape := _shape(value, image))]


def _shape(value: Record, image: ImageSource) -> Shape | None:
    """None for a result that is no region, such as a choice about the whole image."""
    labels = [label for key, found in value.items() if key.endswith("labels") for label in found]
    if len(set(labels)) > 1:
        raise ValueError(f"a region on {image.name} has several labels: {', '.join(labels)}")
    name, scale = clean_name(labels[0] if labels else value["from_name"]), np.array(image.shape[1::-1]) / 100
    if "rle" in value:
        return Shape(name, [_brush(value["rle"], image)])
    if "points" in value:
        return Shape(name, polygon(points(value["points"]) * scale))
    if "x" not in value:
        if any(key.endswith("labels") for key in value):
            raise ValueError(f"a region of {name!r} on {image.name} is of a kind that is not read")
        return None
    anchor, degrees = points([value["x"], value["y"]])[0] * scale, float(value.get("rotation") or 0)
    if "radiusX" in value:
        radii = scale * (value["radiusX"], value["radiusY"])
        return Shape(name, polygon(rotated(ellipse(anchor, *radii), degrees, anchor)))
    if "height" in value:
        corners = rectangle(*anchor, *(anchor + scale * (value["width"], value["height"])))
        return Shape(name, polygon(rotated(corners, degrees, anchor)), "box")
    return Shape(name, polygon(ellipse(anchor, _POINT_RADIUS, _POINT_RADIUS)), "stroke")


def _brush(encoded: list[int], image: ImageSource) -> Runs:
    """A brush region is an RGBA picture, packed as runs of bytes. It covers what is over half opaque."""
    values, lengths = _unpack(bytes(encoded), 4 * image.shape[0] * image.shape[1])
    # Byte 4p + 3 is the alpha of pixel p, so a run that ends before byte e ends before pixel e // 4.
    ends = np.cumsum(lengths) // 4
    has_alpha = np.diff(ends, prepend=0) > 0
    alpha, ends = np.array(values)[has_alpha], ends[has_alpha]
    changes = np.diff(alpha > alpha.max() / 2, prepend=False)
    return Runs(np.diff(np.r_[0, np.r_[0, ends[:-1]][changes], ends[-1]]), image.bounds)


def _unpack(packed: bytes, expected: int) -> tuple[list[int], list[int]]:
    """The values and lengths of the runs in a stream of bits.

    Its header holds the count of values, their width, and four widths for lengths. Each chunk then holds
    whether it repeats one value, which width its length has, the length, and its value or values.
    """
    bits, position = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        if position > len(bits):
            raise ValueError("a brush region ends early")
        return int(bits[position - width : position], 2)

    if take(32) != expected:
        raise ValueError("a brush region is not the size of its image")
    value_width, length_widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values: list[int] = []
    lengths: list[int] = []
    while expected > 0:
        repeats = take(1)
        length = min(take(length_widths[take(2)]) + 1, expected)
        values += [take(value_width) for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
        expected -= length
    return values, lengths
