"""From drawn images to a dataset of masks, objects or boxes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.annotations.class_lists import find_class_list
from labelfield.annotations.class_names import number_classes, order_names
from labelfield.annotations.dataset import Box, Dataset, Sample, blocks_of
from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.pairing import note_unlabelled_images, paired
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.image_checks import finish_samples
from labelfield.annotations.options import Undrawn
from labelfield.annotations.shapes.drawings import Drawing, DrawnImage, Shape, area_bounds, read_drawings
from labelfield.annotations.shapes.geometry import joint_extent, pixel_bounds
from labelfield.annotations.shapes.painting import Painting, WindowIndex
from labelfield.annotations.slices import volume_sample
from labelfield.classes import BACKGROUND, ERASER_NAME, IGNORE_NAME, UNLABELLED, is_background
from labelfield.errors import option
from labelfield.images.source import ImageSource

MANY_SHAPES = 10
"""So many shapes of one class in a typical image are objects to count, rather than regions."""


def in_wanted_split(index: FileIndex, drawings: list[Drawing], task: str = "") -> list[Drawing]:
    """For formats in which a drawing's split follows from its files. See `Splits` for `task`."""
    splits = Splits(index, task)
    chosen = choose_split(index, [(drawing, splits.of(drawing.label, drawing.image)) for drawing in drawings])
    note_unlabelled_images(index, chosen, spare=[drawing.image for drawing in drawings])
    return chosen


def assemble(
    index: FileIndex,
    drawings: list[Drawing],
    declared: Sequence[str] = (),
    undrawn: Undrawn | None = None,
    many: int = MANY_SHAPES,
) -> Dataset:
    """The dataset of some drawings.

    `declared` are the classes that the files list, and `undrawn` is the format's default for that option. The
    shapes are objects if a typical image has `many` of one class on a background, and always if `many` is 0.
    """
    drawings, diagnostics = paired(index, drawings), index.diagnostics
    drawn = read_drawings(index, drawings)
    shapes = [shape for row in drawn for shape in row.shapes]
    if not shapes and not diagnostics.problems:
        diagnostics.problem(index.label_root, "no labels: none of its shapes covers a pixel of an image")
    diagnostics.stop_if_problems()
    names = _class_order(index, drawings[0].label, shapes, declared)
    only_boxes = all(shape.tool == "box" for shape in shapes)
    options, decide = index.options, diagnostics.decide
    if options.kind == "boxes" or (only_boxes and not (options.kind or options.undrawn)):
        decide(f"the shapes are read as boxes ({option('kind')})")
        classes, labels = number_classes(index, [name for name in names if not is_background(name)], names)
        return Dataset(tuple(_box_sample(row, labels) for row in drawn), classes, "boxes")
    undrawn = options.undrawn or undrawn or _usual_undrawn(drawn)
    paintings = [Painting([shape.areas for shape in row.shapes], row.image.bounds) for row in drawn]
    background = next(filter(is_background, names), BACKGROUND)
    has_background = undrawn == "background" and not all(map(_is_covered, drawn, paintings, strict=True))
    if has_background or undrawn == "unlabelled":
        decide(f"undrawn pixels are {undrawn} ({option('undrawn')})")
    are_objects = many == 0 or (has_background and _typical_count(drawn) >= many)
    kind = options.kind or ("objects" if are_objects else "masks")
    if kind == "objects":
        decide(f"each shape is an object ({option('kind', 'masks')} for classes alone)")
    if (has_background or kind == "objects") and background not in names:
        names = [background, *names]
    classes, labels = number_classes(index, names, names)
    canvas = labels[background] if has_background else UNLABELLED
    samples = [_mask_sample(*pair, labels, canvas) for pair in zip(drawn, paintings, strict=True)]
    if kind == "masks" and any(shape.tool == "stroke" and shape.name != IGNORE_NAME for shape in shapes):
        samples = [replace(sample, objects=None) for sample in samples]
    if kind == "masks":  # Nothing links an object's outlines from slice to slice, so objects stay in 2-D.
        samples = _join_planes(drawn, samples)
    return Dataset(tuple(samples), classes, kind)


def _typical_count(drawn: list[DrawnImage]) -> float:
    """How many shapes the commonest class has, in the median image."""
    things = (Counter(shape.name for shape in row.shapes if _is_object(shape)) for row in drawn if row.shapes)
    return float(np.median([max(counts.values(), default=0) for counts in things]))


def _is_object(shape: Shape) -> bool:
    return shape.tool != "stroke" and not is_background(shape.name) and shape.name != IGNORE_NAME


def _is_covered(row: DrawnImage, painting: Painting) -> bool:
    """Whether the shapes leave no measured pixel undrawn, as when they were traced from a prediction."""
    labels = {shape.name: 0 for shape in row.shapes}
    [sample] = finish_samples([_mask_sample(row, painting, labels, canvas=1)])
    return not any((sample.read_mask(block) == 1).any() for block in blocks_of(row.image.grid))


def _join_planes(drawn: list[DrawnImage], samples: list[Sample]) -> list[Sample]:
    planes_of: dict[tuple[str, ImageSource], dict[int, Sample]] = defaultdict(dict)
    for row, sample in zip(drawn, samples, strict=True):
        if row.volume is None:
            return samples
        planes_of[row.volume[:2]][row.volume[2]] = sample
    return [volume_sample(*volume, planes) for volume, planes in planes_of.items()]


def _class_order(index: FileIndex, label: Path, shapes: list[Shape], declared: Sequence[str]) -> list[str]:
    """The declared classes, then the other drawn ones: as in a class list, or else by name."""
    used = {shape.name for shape in shapes}.difference(declared)
    listed = find_class_list(index, label) if used else None
    names = list(dict.fromkeys([*declared, *order_names(used, listed)]))
    spellings = Counter(name.casefold() for name in names)
    if alike := [name for name in names if spellings[name.casefold()] > 1]:
        index.diagnostics.decide(f"names that differ only in letter case are separate classes: {some(alike)}")
    return names


def _usual_undrawn(drawn: list[DrawnImage]) -> Undrawn:
    """Someone who draws only strokes, or who draws the background, has not labelled the rest."""
    if all(shape.tool == "stroke" for row in drawn for shape in row.shapes if shape.name != IGNORE_NAME):
        return "unlabelled"
    return "background" if all(map(_has_background_only_in_holes, drawn)) else "unlabelled"


def _has_background_only_in_holes(row: DrawnImage) -> bool:
    """LabelMe has no holes, so its users draw `_background_` inside an object."""
    backgrounds = [shape for shape in row.shapes if is_background(shape.name)]
    if not backgrounds:
        return True
    areas = (area for shape in row.shapes if shape.name != ERASER_NAME for area in shape.areas)
    objects = WindowIndex([area_bounds(area, row.image) for area in areas])

    def is_hole(shape: Shape) -> bool:
        hole = pixel_bounds(joint_extent(shape.areas)).overlap(row.image.bounds)
        return any(objects.windows[near].overlap(hole) == hole for near in objects.meeting(hole))

    are_erasers = all(shape.name == ERASER_NAME and shape.tool != "stroke" for shape in backgrounds)
    return are_erasers and all(map(is_hole, backgrounds))


def _box_sample(row: DrawnImage, labels: dict[str, int]) -> Sample:
    height, width, _ = row.image.shape
    boxes = []
    for shape in row.shapes:
        if labels[shape.name] != UNLABELLED:
            left, top, right, bottom = joint_extent(shape.areas)
            sides = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            boxes.append(Box(labels[shape.name], *sides))
    return Sample(row.stem, row.image, boxes=tuple(boxes))


def _mask_sample(row: DrawnImage, painting: Painting, labels: dict[str, int], canvas: int) -> Sample:
    classes = np.array([*(labels[shape.name] for shape in row.shapes), canvas], np.uint8)
    are_objects = np.array([*map(_is_object, row.shapes), False]) & (classes != UNLABELLED)
    numbers = (np.cumsum(are_objects) * are_objects).astype(np.int32)
    mask, objects = partial(painting.paint, classes), partial(painting.paint, numbers)
    drawn_on = filter(painting.index.meeting, blocks_of(row.image.grid))
    labelled = tuple(drawn_on) if canvas == UNLABELLED else None
    return Sample(row.stem, row.image, mask, labelled=labelled, objects=objects)
