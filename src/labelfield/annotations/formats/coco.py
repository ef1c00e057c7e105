"""COCO JSON: polygons, run-length masks in both forms, and boxes."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.naming import split_named
from labelfield.annotations.files.splits import ChosenSplit, choose_split
from labelfield.annotations.shapes.drawings import Drawing, Shape, assemble, check_stated_size
from labelfield.annotations.shapes.geometry import Runs, points, polygon, rectangle, rotated
from labelfield.annotations.text import read_json
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource

Record = dict[str, Any]


def find(index: FileIndex) -> list[Path]:
    """COCO keeps captions and keypoints in files of their own, beside those of the instances."""
    files = json_files(index, "coco")
    return [file for file in files if file.name.startswith("instances")] or files


def read(index: FileIndex, files: list[Path]) -> Dataset:
    def splits_of(file: Path) -> set[str]:
        split = index.folder_split(file) or split_named(file.stem)
        return {split} if split and file != index.label_root else set()

    choice = choose_split(index, [(file, splits_of(file)) for file in files])
    drawings: list[Drawing] = []
    declared: list[str] = []
    for file in choice.items:
        with index.diagnostics.reading(file):
            content = read_json(file)
            if not isinstance(content, dict):
                raise ValueError("a COCO file is an object with images, annotations and categories")
            drawings += _drawings(index, file, content)
            declared += _declared(content)
    return assemble(index, ChosenSplit(drawings, choice.split, choice.splits), declared)


def _declared(content: Record) -> list[str]:
    """The categories in order of id, without unused ones that only group others, as Roboflow adds."""
    used = {str(annotation["category_id"]) for annotation in content["annotations"]}
    categories = sorted(content["categories"], key=lambda category: str(category["id"]).zfill(20))
    groups = {
        category.get("supercategory")
        for category in categories
        if category.get("supercategory") != category["name"]
    }
    return [
        clean_name(category["name"])
        for category in categories
        if str(category["id"]) in used or category["name"] not in groups
    ]


def _drawings(index: FileIndex, file: Path, content: Record) -> list[Drawing]:
    names = {key: clean_name(category["name"]) for key, category in _by_id(content, "categories").items()}
    images, annotations_of = _by_id(content, "images"), defaultdict(list)
    for annotation in content["annotations"]:
        if "segments_info" in annotation:
            raise ValueError("COCO panoptic files are not read; export instances, or masks of classes")
        for key, known in (("image_id", images), ("category_id", names)):
            if str(annotation[key]) not in known:
                index.diagnostics.problem(
                    file, f"an annotation has {key} {annotation[key]}, which is not listed"
                )
                break
        else:
            annotations_of[str(annotation["image_id"])].append(annotation)
    drawings = []
    for key, entry in images.items():
        image = index.find_image(entry["file_name"], file)
        shapes = partial(_shapes, entry, annotations_of[key], names)
        drawings.append(Drawing(file if image else file / entry["file_name"], image, shapes))
    return drawings


def _by_id(content: Record, section: str) -> dict[str, Record]:
    records = {str(record["id"]): record for record in content[section]}
    if len(records) < len(content[section]):
        raise ValueError(f"two of its {section} have the same id")
    return records


def _shapes(
    entry: Record, annotations: list[Record], names: dict[str, str], image: ImageSource
) -> list[Shape]:
    check_stated_size(image, entry.get("width"), entry.get("height"))
    return [_shape(names[str(annotation["category_id"])], annotation, image) for annotation in annotations]


def _shape(name: str, annotation: Record, image: ImageSource) -> Shape:
    outline = annotation.get("segmentation")
    if outline and isinstance(outline, dict):
        check_stated_size(image, *outline["size"][::-1])
        counts = outline["counts"]
        lengths = _decode_counts(counts) if isinstance(counts, str) else counts
        return Shape(name, [Runs(lengths, image.bounds, by_columns=True)])
    if outline and any(outline):
        parts = outline if isinstance(outline[0], list) else [outline]
        return Shape(name, [area for part in parts for area in polygon(points(part))])
    if not annotation.get("bbox"):
        return Shape(name, [])
    corner, size = points(annotation["bbox"])
    attributes = annotation.get("attributes")
    degrees = float(attributes.get("rotation", 0)) if isinstance(attributes, dict) else 0  # CVAT's addition.
    return Shape(
        name, polygon(rotated(rectangle(*corner, *(corner + size)), degrees, corner + size / 2)), "box"
    )


def _decode_counts(text: str) -> list[int]:
    """The run lengths in COCO's compressed form. pycocotools would only give a whole image for each.

    A character holds five bits of a signed number, lowest first, and a sixth that says more follow.
    From the fourth on, a number is the difference from the run two before.
    """
    lengths: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - ord("0")
        number |= (bits & 0b11111) << shift
        shift += 5
        if not 0 <= bits < 64 or shift > 60:
            raise ValueError("a run-length mask is damaged")
        if not bits & 0b100000:
            number -= (bits & 0b10000) << (shift - 4)
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = shift = 0
    return lengths
