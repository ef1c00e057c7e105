"""YOLO: one text file for each image, with a box or a polygon on each line, in fractions of its size."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.annotations.class_lists import find_class_list, is_class_list, yaml_classes
from labelfield.annotations.dataset import Dataset
from labelfield.annotations.files.index import FileIndex, is_image
from labelfield.annotations.files.naming import split_named
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.files.ultralytics import Config
from labelfield.annotations.shapes.assembly import assemble
from labelfield.annotations.shapes.drawings import Drawing, Shape
from labelfield.annotations.shapes.geometry import enclosed_area, points, polygon, rectangle
from labelfield.annotations.text import read_lines, read_text
from labelfield.images.opening import images_in
from labelfield.images.source import ImageSource

_ROW = re.compile(rb"(?m)^\W*\d\S*([ \t]+[-+.\d]\S*){4}")
# Beyond the image by more than this share of its size, coordinates are not fractions of it.
_MAX_OVERSHOOT = 0.5


def find(index: FileIndex) -> list[Path]:
    """The text files of the folders where some hold a row of numbers, and of folders of labels."""
    files = [file for file in index.labels(".txt") if not is_class_list(file)]
    folders = index.folders_with(files, _ROW)
    return [file for file in files if file.parent in folders or (folders and index.role(file) == "masks")]


def read(index: FileIndex, files: list[Path]) -> Dataset:
    config_file, listed_in = index.config_file, {}
    listed = None if config_file else find_class_list(index, files[0])
    if config_file:
        with index.diagnostics.reading(config_file):
            listed = yaml_classes(config_file)
            if not (index.options.images or index.options.labels):
                listed_in = _listed_images(config_file, index.config)
    images = list(listed_in) or index.images
    labels = _labels_by_image(index, files, images)
    names = {entry.value: entry.name for entry in listed.entries} if listed else {}
    if listed:
        index.diagnostics.decide(f"class names come from {listed.origin}")

    # An image with no file is empty, unless its whole folder has none, as with a test set yet to be labelled.
    folders, splits = {image.parent for image in labels}, Splits(index)
    rows, has_keypoints = [], index.config.kpt_shape is not None
    for image in (image for image in images if image.parent in folders):
        label = labels.get(image)
        drawing = Drawing(label or image, image, partial(_shapes, label, names, has_keypoints))
        rows.append((drawing, listed_in.get(image) or splits.of(label, image)))
    chosen = choose_split(index, rows or [(Drawing(file, None, lambda _: []), set()) for file in files])
    if empty := sum(drawing.label == drawing.image for drawing in chosen):
        index.diagnostics.decide(f"images with no label file hold no objects: {empty}")
    return assemble(index, chosen, list(names.values()))


def _listed_images(config_file: Path, config: Config) -> dict[Path, set[str]]:
    """The images in the folders and lists that data.yaml gives for each split."""
    splits_of = defaultdict(set)
    places = {"train": config.train, "val": config.val or config.valid, "test": config.test}
    for split, entries in places.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            path = _locate(entry, config_file.parent, config.path) if entry else None
            if path is None:
                continue
            if path.is_dir():
                images = [image for folder, _, _ in os.walk(path) for image in images_in(Path(folder))]
            else:
                found = (_locate(line, path.parent) for line in read_lines(path))
                images = [image for image in found if image and is_image(image)]
            for image in images:
                splits_of[image].add(split)
    return dict(sorted(splits_of.items()))


def _locate(written: str, folder: Path, base: str = "") -> Path | None:
    """Where a path leads; failing that, where its ever shorter endings lead from `folder`."""
    path = Path(written.replace("\\", "/"))
    # Dropping the split's own name would lead to another split's images.
    named = [place for place, part in enumerate(path.parts) if split_named(part)]
    endings = [Path(*path.parts[start:]) for start in range(named[-1] + 1 if named else len(path.parts))]
    candidates = [folder / base.replace("\\", "/") / path, *(folder / ending for ending in endings)]
    return next((Path(os.path.normpath(found)) for found in candidates if found.exists()), None)


def _labels_by_image(index: FileIndex, files: list[Path], images: list[Path]) -> dict[Path, Path]:
    """Ultralytics finds a label by turning the last images/ of a path into labels/; others go by stem."""
    labels: dict[Path, Path] = {}
    if not index.options.labels:
        labels = {image: label for image in images if (label := _usual_label(image))}
    taken = set(map(os.path.normpath, labels.values()))
    rest = [file for file in files if os.path.normpath(file) not in taken]
    finder, wanted = ImageFinder(index, sorted({*index.images, *images})), set(images)
    found = map(finder.namesake, rest) if labels else (pair.image for pair in finder.pair(rest))
    for file, image in zip(rest, found, strict=True):
        if image is None and index.role(file) == "masks":
            index.diagnostics.skip("labels whose image is missing", file.name)
        if image and image in wanted and labels.setdefault(image, file) != file:
            index.diagnostics.skip("second label files of one image", str(file))
    return labels


def _usual_label(image: Path) -> Path | None:
    before, found, after = f"/{image.with_suffix('.txt')}".rpartition("/images/")
    label = Path(f"{before}/labels/{after}"[1:])
    return label if found and label.is_file() else None


def _shapes(file: Path | None, names: dict[int, str], has_keypoints: bool, image: ImageSource) -> list[Shape]:
    """The largest comes first, since Ultralytics lets the smaller of two polygons cover the other."""
    shapes = []
    for number, line in enumerate(read_text(file).splitlines() if file else [], 1):
        if fields := line.partition("#")[0].split():
            try:
                shapes.append(_shape(fields[:5] if has_keypoints else fields, names, image))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error
    if any(shape.tool == "area" for _, shape in shapes):
        shapes.sort(key=lambda sized: -sized[0])
    return [shape for _, shape in shapes]


def _shape(fields: list[str], names: dict[int, str], image: ImageSource) -> tuple[float, Shape]:
    """The area and the shape on a line."""
    label, *numbers = map(float, fields)
    if len(numbers) < 4 or not label.is_integer() or label < 0:
        raise ValueError("expected a class number and then a box or a polygon")
    if names and label not in names:
        raise ValueError(f"class {label:g} is not among the {len(names)} that are named")
    fractions = points(numbers[: len(numbers) // 2 * 2])  # A number left over is a confidence.
    if (np.abs(fractions - 0.5) > 0.5 + _MAX_OVERSHOOT).any():
        raise ValueError("coordinates should be fractions of the image's size, from 0 to 1, not pixels")
    name, corners = names.get(int(label), str(int(label))), fractions * image.grid[:-3:-1]
    if len(corners) > 2:
        return enclosed_area(corners), Shape(name, polygon(corners))
    centre, size = corners
    return size.prod(), Shape(name, rectangle(centre - size / 2, centre + size / 2), "box")
