"""How much of an image each class covers, and in how many objects."""

import math

import numpy as np

from labelfield.classes import UNLABELLED, Classes
from labelfield.images.source import ImageSource
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import cut_tiles
from labelfield.outputs.objects import Objects
from labelfield.outputs.tables import Cell

AREA_COLUMNS = (
    "slice",
    "class",
    "pixels",
    "share",
    "area",
    "unit",
    "objects",
    "mean_object_area",
    "median_object_area",
    "smallest_object_area",
    "largest_object_area",
    "frame",
    "held_out_area_bias",
    "held_out_iou",
)
_STATISTICS = {"mean": np.mean, "median": np.median, "smallest": np.min, "largest": np.max}
_TILE_SIDES = (4, 1024, 1024)


def area_rows(
    labels: ImageSource, objects: Objects, classes: Classes, spacing: Spacing
) -> list[dict[str, Cell]]:
    """What can be measured of `AREA_COLUMNS`, for each class. The areas of a volume are volumes."""
    pixels = np.zeros(UNLABELLED + 1, np.int64)
    for window, _ in cut_tiles(labels.grid, _TILE_SIDES[-len(labels.grid) :]):
        pixels += np.bincount(labels.read(window).ravel(), minlength=len(pixels))
    labelled, pixel_area = max(int(pixels[:UNLABELLED].sum()), 1), math.prod(spacing.sizes)
    rows = []
    for label, (name, count) in enumerate(zip(classes.names, pixels.tolist(), strict=False)):
        areas = objects.sizes[objects.labels == label] * pixel_area
        row: dict[str, Cell] = {
            "class": name,
            "pixels": count,
            "share": count / labelled,
            "area": count * pixel_area,
            "unit": f"{spacing.unit}^{len(spacing.sizes)}",
            "objects": len(areas),
        }
        if len(areas):
            row |= {f"{kind}_object_area": float(of(areas)) for kind, of in _STATISTICS.items()}  # type: ignore[operator]
        rows.append(row)
    return rows
