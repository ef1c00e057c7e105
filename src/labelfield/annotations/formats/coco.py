"""COCO JSON: polygons, run-length masks in both forms, and boxes."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.naming import split_named
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.files.splits import choose_split
from labelfield.annotations.shapes.assembly import assemble
from labelfield.annotations.shapes.drawings import Drawing, Shape, check_stated_size
from labelfield.annotations.shapes.geometry import Runs, points, polygon, rectangle
from labelfield.annotations.text import read_json, validated
from labelfield.classes import clean_name
from labelfield.images.source import ImageSource


class _Image(Struct):
    id: int | str
    file_name: str
    width: float | str | None = None
    height: float | str | None = None


class _Category(Struct):
    id: int | str
    name: str | int
    supercategory: Any = None


class _Annotation(Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[Any] | dict[str, Any] | None = None
    bbox: list[float] | None = None
    attributes: Any = None


class _RunLengths(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _File(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def find(index: FileIndex) -> list[Path]:
    """COCO keeps captions and keypoints in files of their own, beside those of the instances."""
    files = json_files(index, "coco")
    return [file for file in files if file.name.startswith("instances")] or files


def read(index: FileIndex, files: list[Path]) -> Dataset:
    def splits_of(file: Path) -> set[str]:
        split = index.folder_split(file) or split_named(file.stem)
        return {split} if split and file != index.label_root else set()

    drawings: list[Drawing] = []
    declared: list[str] = []
    finder = ImageFinder(index)
    for file in choose_split(index, [(file, splits_of(file)) for file in files]):
        with index.diagnostics.reading(file):
            if b'"segments_info"' in index.opening(file, 2**20):
                raise ValueError("COCO panoptic files are not read; export instances, or masks of classes")
            content = validated(read_json(file), _File)
            drawings += _drawings(finder, file, content)
            declared += _declared(content)
    return assemble(index, drawings, declared)


def _declared(content: _File) -> list[str]:
    """The categories in order of id, without unused ones that only group others, as Roboflow adds."""
    used = {str(annotation.category_id) for annotation in content.annotations}
    categories = sorted(content.categories, key=lambda category: str(category.id).zfill(20))
    groups = [category.supercategory for category in categories if category.supercategory != category.name]
    return [clean_name(one.name) for one in categories if str(one.id) in used or one.name not in groups]


def _drawings(finder: ImageFinder, file: Path, content: _File) -> list[Drawing]:
    names = {key: clean_name(category.name) for key, category in _by_id(content.categories).items()}
    images, annotations_of = _by_id(content.images), defaultdict(list)
    for annotation in content.annotations:
        if str(annotation.image_id) not in images:
            raise ValueError(f"an annotation has image_id {annotation.image_id}, which is not listed")
        if str(annotation.category_id) not in names:
            raise ValueError(f"an annotation has category_id {annotation.category_id}, which is not listed")
        annotations_of[str(annotation.image_id)].append(annotation)
    drawings = []
    for key, entry in images.items():
        image = finder.named(entry.file_name, file)
        shapes = partial(_shapes, entry, annotations_of[key], names)
        drawings.append(Drawing(file if image else file / entry.file_name, image, shapes))
    return drawings


def _by_id[Listed: (_Image, _Category)](records: list[Listed]) -> dict[str, Listed]:
    found = {str(record.id): record for record in records}
    if len(found) < len(records):
        raise ValueError("two of its images, or two of its categories, have the same id")
    return found


def _shapes(
    entry: _Image, annotations: list[_Annotation], names: dict[str, str], image: ImageSource
) -> list[Shape]:
    check_stated_size(image, entry.width, entry.height)
    return [_shape(names[str(annotation.category_id)], annotation, image) for annotation in annotations]


def _shape(name: str, annotation: _Annotation, image: ImageSource) -> Shape:
    outline = annotation.segmentation
    if outline and isinstance(outline, dict):
        runs = validated(outline, _RunLengths)
        check_stated_size(image, *runs.size[::-1])
        lengths = _decode_counts(runs.counts) if isinstance(runs.counts, str) else runs.counts
        return Shape(name, [Runs(lengths, image.bounds, by_columns=True)])
    if isinstance(outline, list) and any(outline):
        parts = outline if isinstance(outline[0], list) else [outline]
        return Shape(name, [area for part in parts for area in polygon(points(part))])
    if not annotation.bbox:
        return Shape(name, [])
    if len(annotation.bbox) != 4:
        raise ValueError("a bbox should be x, y, width and height")
    corner, size = points(annotation.bbox)
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    degrees = validated(attributes.get("rotation", 0), float)  # CVAT's addition.
    return Shape(name, rectangle(corner, corner + size, degrees), "box")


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
