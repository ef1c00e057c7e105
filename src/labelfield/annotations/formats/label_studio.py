"""Label Studio's JSON export: tasks whose regions are in percent of the image's size."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
from msgspec import Struct

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex, is_image
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.shapes.assembly import assemble, in_wanted_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, check_stated_size
from labelfield.annotations.shapes.geometry import Runs, dots, ellipse, points, polygon, rectangle
from labelfield.annotations.text import read_json, validated
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource

Record = dict[str, Any]


class _Geometry(Struct, frozen=True):
    rle: tuple[int, ...] | None = None
    points: tuple[tuple[float, float], ...] | None = None
    x: float | None = None
    y: float = 0
    width: float = 0
    height: float | None = None
    radiusX: float | None = None
    radiusY: float = 0
    rotation: float | None = None


class _Result(Struct):
    value: Record | None = None
    id: str | int | None = None
    from_name: str = "region"
    to_name: str = ""
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(Struct):
    result: list[_Result]
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None
    updated_at: str | None = None


class _Task(Struct):
    data: Record
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []


def find(index: FileIndex) -> list[Path]:
    return json_files(index, "labelstudio")


def read(index: FileIndex, files: list[Path]) -> Dataset:
    finder, drawings = ImageFinder(index), []
    for file in files:
        with index.diagnostics.reading(file):
            for task in _tasks(read_json(file)):
                for name, results in _results_by_image(index, task).items():
                    image = finder.named(name.lstrip("/"), file)
                    label = file if image else file / Path(name).name
                    drawings.append(Drawing(label, image, partial(_shapes, results)))
    return assemble(index, in_wanted_split(index, drawings))


def _tasks(content: object) -> list[_Task]:
    """The JSON-MIN export has a row for each annotation, with a list of values for each control."""
    rows = validated(content if isinstance(content, list) else [content], list[Record])
    if all("data" in row for row in rows):
        return validated(rows, list[_Task])
    tasks: dict[str, _Task] = {}
    for place, row in enumerate(rows):
        results = [
            validated({**value, "value": value, "from_name": control}, _Result)
            for control, values in row.items()
            for value in (values if isinstance(values, list) else ())
            if isinstance(value, dict)
        ]
        task = tasks.setdefault(str(row.get("id", place)), _Task(row))
        if results:
            task.annotations.append(_Annotation(results, updated_at=str(row.get("updated_at", ""))))
    return list(tasks.values())


def _results_by_image(index: FileIndex, task: _Task) -> dict[str, list[_Result]]:
    """The results of a task's ground truth, or else of its latest annotation."""
    names = _image_names(task.data)
    annotations = task.annotations or task.completions
    finished = [item for item in annotations if not (item.was_cancelled or item.skipped)]
    if not finished:
        index.diagnostics.skip("tasks with no finished annotation", Path(next(iter(names.values()))).name)
        return {}
    if len(finished) > 1:
        index.diagnostics.decide("of a task's annotations, the ground truth or else the latest is read")
    results = sorted(finished, key=lambda item: (bool(item.ground_truth), item.updated_at or ""))[-1].result
    targets = {result.to_name for result in results if result.original_width}
    if len(names) > 1 and targets and targets <= names.keys():
        return {names[key]: [one for one in results if one.to_name == key] for key in sorted(targets)}
    if len(names) > 1 and (len(targets) > 1 or "image" not in names):
        raise ValueError(f"a task shows the images {', '.join(names)}, but no region says which it is on")
    return {names.get("image") or next(iter(names.values())): results}


def _image_names(data: Record) -> dict[str, str]:
    """The path in the address of each of a task's images. The address itself is never opened."""
    names = {}
    for key, text in data.items():
        if isinstance(text, str):
            address = urlsplit(text)
            local_file = parse_qs(address.query).get("d")
            name = (local_file[0] if local_file else unquote(address.path)).replace("\\", "/")
            if key == "image" or is_image(Path(name)):
                names[key] = name
    if not names:
        raise ValueError("a task names no image")
    return names


def _shapes(results: list[_Result], image: ImageSource) -> list[Shape]:
    """Each control repeats a region's result, under one id or, in JSON-MIN, with the same geometry."""
    values: dict[object, Record] = defaultdict(dict)
    for result in results:
        if result.value is not None:
            check_stated_size(image, result.original_width, result.original_height)
            region = validated(result.value, _Geometry) if result.id is None else result.id
            values[region] = {"from_name": result.from_name} | values[region] | result.value
    return [shape for value in values.values() if (shape := _shape(value, image))]


def _shape(value: Record, image: ImageSource) -> Shape | None:
    """None for a result that is no region, such as a choice about the whole image."""
    lists = validated([value[key] for key in value if key.endswith("labels")], list[list[str | int]])
    labels = list(dict.fromkeys(clean_name(label) for found in lists for label in found))
    if len(labels) > 1:
        raise ValueError(f"a region on {image.name} has several labels: {', '.join(labels)}")
    name, region = labels[0] if labels else clean_name(value["from_name"]), validated(value, _Geometry)
    scale = np.array(image.grid[::-1]) / 100
    if region.rle is not None:
        return Shape(name, [_brush(region.rle, image)])
    if region.points is not None:
        return Shape(name, polygon(points(region.points) * scale))
    if region.x is None:
        if lists:
            raise ValueError(f"a region of {name!r} on {image.name} is of a kind that is not read")
        return None
    anchor, degrees = points([region.x, region.y])[0] * scale, region.rotation or 0
    if region.radiusX is not None:
        return Shape(name, ellipse(anchor, scale * (region.radiusX, region.radiusY), degrees))
    if region.height is not None:
        opposite = anchor + scale * (region.width, region.height)
        return Shape(name, rectangle(anchor, opposite, degrees, pivot=anchor), "box")
    return Shape(name, dots(anchor[None]), "stroke")


def _brush(encoded: tuple[int, ...], image: ImageSource) -> Runs:
    """A brush region is an RGBA picture, packed as runs of bytes. It covers what is over half opaque."""
    values, lengths = _unpack(bytes(encoded), 4 * image.grid[0] * image.grid[1])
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
