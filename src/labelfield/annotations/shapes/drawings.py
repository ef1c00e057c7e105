"""From the shapes that any annotation tool draws to a dataset of masks or boxes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from labelfield.annotations.class_lists import find_class_list
from labelfield.annotations.dataset import BLOCK_SIDE, Box, Dataset, Sample
from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.naming import natural_order
from labelfield.annotations.files.pairing import paired
from labelfield.annotations.files.splits import ChosenSplit
from labelfield.annotations.image_checks import check_whole, finish_samples, size_of, with_equal_bands
from labelfield.annotations.options import Undrawn
from labelfield.annotations.shapes.geometry import Area, joint_extent, pixel_bounds
from labelfield.classes import (
    BACKGROUND,
    ERASER_NAME,
    FOREGROUND,
    IGNORE_NAME,
    MAX_CLASSES,
    UNLABELLED,
    Classes,
)
from labelfield.images.opening import open_image
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window, cut_tiles
from labelfield.runtime.tasks import map_tasks


class Shape(NamedTuple):
    """One drawn object: the union of its areas."""

    name: str
    areas: Sequence[Area]
    tool: Literal["box", "area", "stroke"] = "area"


class Drawing(NamedTuple):
    """The shapes on one image. They are made once it is open, since many formats need its size."""

    label: Path
    image: Path | None
    shapes: Callable[[ImageSource], list[Shape]]


class _Drawn(NamedTuple):
    stem: str
    image: ImageSource
    shapes: list[Shape]


def check_stated_size(image: ImageSource, width: object, height: object) -> None:
    """Refuse shapes that were drawn on another version of the image. Tools write 0 for a size they lack."""
    stated = tuple(round(float(str(side or 0).strip() or 0)) for side in (height, width))
    if all(stated) and stated != image.shape[:2]:
        change = "turned by its EXIF orientation" if stated[::-1] == image.shape[:2] else "resized"
        sizes = f"it was drawn at {size_of(stated)}, but {image.name} is {size_of(image.shape)}"
        raise ValueError(f"{sizes}; was the image {change}?")


def assemble(
    index: FileIndex,
    choice: ChosenSplit[Drawing],
    declared: Sequence[str] = (),
    undrawn: Undrawn | None = None,
) -> Dataset:
    """The dataset of some drawings. `declared` and `undrawn` are the format's own classes and habit."""
    drawings = paired(index, choice.items)
    drawn = _draw(index, drawings)
    shapes = [shape for row in drawn for shape in row.shapes]
    if not shapes and not index.diagnostics.problems:
        index.diagnostics.problem(
            index.label_root, "no labels: none of its shapes covers a pixel of an image"
        )
    index.diagnostics.stop_if_problems()
    names = _class_order(index, drawings[0].label, shapes, declared)
    only_boxes = all(shape.tool == "box" for shape in shapes)
    kind = index.options.kind or ("boxes" if only_boxes and not index.options.undrawn else "masks")
    if kind == "boxes":
        index.diagnostics.decide("the shapes are read as boxes (--kind)")
        classes, labels = _number_classes(index, [name for name in names if not _is_background(name)], names)
        samples = [_box_sample(row, labels) for row in drawn]
    else:
        classes, samples = _masks(
            index, drawn, names, index.options.undrawn or undrawn or _usual_undrawn(drawn)
        )
    return Dataset(tuple(samples), classes, kind, choice.split, choice.splits)


def _masks(
    index: FileIndex, drawn: list[_Drawn], names: list[str], undrawn: Undrawn
) -> tuple[Classes, list[Sample]]:
    background = next(filter(_is_background, names), BACKGROUND)
    has_background = undrawn == "background" and not all(map(_is_covered, drawn))
    if has_background or undrawn == "unlabelled":
        index.diagnostics.decide(f"undrawn pixels are {undrawn} (--undrawn)")
    if has_background and background not in names:
        names = [background, *names]
    classes, labels = _number_classes(index, names, names)
    canvas = labels[background] if has_background else UNLABELLED
    return classes, [_mask_sample(row, labels, canvas) for row in drawn]


def _is_covered(row: _Drawn) -> bool:
    """Whether the shapes leave no measured pixel undrawn, as when they were traced from a prediction."""
    [sample] = finish_samples([_mask_sample(row, {shape.name: 0 for shape in row.shapes}, canvas=1)])
    return not any((sample.read_mask(tile.core) == 1).any() for tile in cut_tiles(row.image.grid, BLOCK_SIDE))


def _draw(index: FileIndex, drawings: list[Drawing]) -> list[_Drawn]:
    diagnostics, opened = index.diagnostics, map_tasks(partial(_open, index), drawings, "Reading labels")
    rows = [(drawing, image) for drawing, image in zip(drawings, opened, strict=True) if image]
    drawn = []
    for (drawing, _), image in zip(
        rows, with_equal_bands([image for _, image in rows], diagnostics), strict=True
    ):
        assert drawing.image is not None
        with diagnostics.reading(drawing.label):
            shapes = []
            for shape in drawing.shapes(image):
                if areas := [area for area in shape.areas if min(_bounds(area, image).shape) > 0]:
                    shapes.append(shape._replace(areas=areas))
                else:
                    diagnostics.skip("shapes that are empty or outside their image", drawing.image.name)
            drawn.append(_Drawn(drawing.image.stem, image, shapes))
    return drawn


def _open(index: FileIndex, drawing: Drawing) -> ImageSource | None:
    assert drawing.image is not None
    with index.diagnostics.reading(drawing.image):
        image = open_image(drawing.image, axes=index.options.axes)
        check_whole(image)
        return image
    return None


def _bounds(area: Area, image: ImageSource) -> Window:
    return pixel_bounds(area.extent).overlap(image.bounds)


def _is_background(name: str) -> bool:
    return name.strip("_").lower() == BACKGROUND


def _class_order(index: FileIndex, label: Path, shapes: list[Shape], declared: Sequence[str]) -> list[str]:
    """The declared classes, then the other drawn ones: as in a class list, or else by name."""
    used = {shape.name for shape in shapes}.difference(declared)
    listed = find_class_list(index, label) if used else None
    places = {name: place for place, name in enumerate(listed.names if listed else ())}
    others = sorted(
        used, key=lambda name: (places.get(name, len(places)), not _is_background(name), natural_order(name))
    )
    names = list(dict.fromkeys([*declared, *others]))
    spellings = Counter(name.casefold() for name in names)
    if alike := [name for name in names if spellings[name.casefold()] > 1]:
        index.diagnostics.decide(f"names that differ only in letter case are separate classes: {some(alike)}")
    return names


def _number_classes(index: FileIndex, kept: list[str], names: list[str]) -> tuple[Classes, dict[str, int]]:
    """The classes that the `kept` names become, and the index of each of `names`."""
    ignored = index.options.ignored.names
    if unknown := ignored.difference(names):
        index.diagnostics.problem(f"--ignore {some(sorted(unknown))}", f"the classes are {some(names, 20)}")

    def class_of(name: str) -> str:
        if _is_background(name):
            return BACKGROUND if name.startswith("_") else name
        return FOREGROUND if index.options.binary else name

    classes = {name: class_of(name) for name in kept if name not in ignored and name != IGNORE_NAME}
    order = {name: index for index, name in enumerate(dict.fromkeys(classes.values()))}
    if len(order) > MAX_CLASSES:
        index.diagnostics.problem(index.label_root, f"{len(order)} classes; the limit is {MAX_CLASSES}")
    index.diagnostics.stop_if_problems()
    return Classes(tuple(order)), {
        name: order[classes[name]] if name in classes else UNLABELLED for name in names
    }


def _usual_undrawn(drawn: list[_Drawn]) -> Undrawn:
    """Someone who draws only strokes, or who draws the background, has not labelled the rest."""
    if all(shape.tool == "stroke" for row in drawn for shape in row.shapes if shape.name != IGNORE_NAME):
        return "unlabelled"
    for row in drawn:
        for place, shape in enumerate(row.shapes):
            if _is_background(shape.name) and not _cuts_a_hole(shape, row.shapes[:place], row.image):
                return "unlabelled"
    return "background"


def _cuts_a_hole(shape: Shape, earlier: list[Shape], image: ImageSource) -> bool:
    """LabelMe has no holes, so its users draw `_background_` inside an object."""
    if shape.name != ERASER_NAME or shape.tool == "stroke":
        return False
    hole = pixel_bounds(joint_extent(shape.areas)).overlap(image.bounds)
    objects = (area for other in earlier if other.name != ERASER_NAME for area in other.areas)
    return any(_bounds(area, image).overlap(hole) == hole for area in objects)


def _box_sample(row: _Drawn, labels: dict[str, int]) -> Sample:
    height, width, _ = row.image.shape
    boxes = []
    for shape in row.shapes:
        if labels[shape.name] != UNLABELLED:
            left, top, right, bottom = joint_extent(shape.areas)
            boxes.append(
                Box(labels[shape.name], max(left, 0), max(top, 0), min(right, width), min(bottom, height))
            )
    return Sample(row.stem, row.image, boxes=tuple(boxes))


def _mask_sample(row: _Drawn, labels: dict[str, int], canvas: int) -> Sample:
    areas = tuple((labels[shape.name], area) for shape in row.shapes for area in shape.areas)
    bounds = np.array([_bounds(area, row.image) for _, area in areas], np.int64).reshape(-1, 4)
    painter = _Painter(row.image.bounds, canvas, areas, bounds)
    if canvas != UNLABELLED:
        return Sample(row.stem, row.image, painter)
    blocks = (tile.core for tile in cut_tiles(row.image.grid, BLOCK_SIDE))
    return Sample(
        row.stem, row.image, painter, labelled=tuple(block for block in blocks if painter.meeting(block))
    )


@dataclass(frozen=True, eq=False)
class _Painter:
    """Paints the areas that meet a window, later ones over earlier."""

    whole: Window
    canvas: int
    areas: tuple[tuple[int, Area], ...]
    bounds: np.ndarray

    def meeting(self, window: Window) -> list[int]:
        meets = (self.bounds[:, :2] < window[2:]) & (self.bounds[:, 2:] > window[:2])
        return np.flatnonzero(meets.all(axis=1)).tolist()

    def __call__(self, window: Window | None) -> np.ndarray:
        window = window or self.whole
        mask = np.full(window.shape, self.canvas, np.uint8)
        for index in self.meeting(window):
            label, area = self.areas[index]
            part = window.overlap(Window(*self.bounds[index].tolist()))
            mask[part.within(window).slices][area.covers(part)] = label
        return mask
