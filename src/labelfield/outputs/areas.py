"""How much of an image each class covers, and in how many objects."""

import math
from collections.abc import Callable

import numpy as np

from labelfield.classes import UNLABELLED, Classes, Reliability
from labelfield.images.source import ImageSource
from labelfield.images.spacing import Spacing
from labelfield.outputs.objects import Objects
from labelfield.outputs.runs import bands_of_rows
from labelfield.outputs.tables import Cell

_STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    "mean_object_area": np.mean,
    "median_object_area": np.median,
    "smallest_object_area": np.min,
    "largest_object_area": np.max,
}
_MEASURED = ("class", "pixels", "share", "area", "unit", "objects", *_STATISTICS)
AREA_COLUMNS = ("slice", *_MEASURED, "frame", "held_out_area_bias", "held_out_iou")


def area_rows(
    labels: ImageSource, objects: Objects, classes: Classes, spacing: Spacing, reliability: Reliability | None
) -> list[dict[str, Cell]]:
    """For each class, `AREA_COLUMNS` but the slice and frame. The areas of a volume are volumes."""
    pixels = np.zeros(UNLABELLED + 1, np.int64)
    for window in bands_of_rows(labels.grid):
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
            row |= {column: float(of(areas)) for column, of in _STATISTICS.items()}
        if reliability is not None:
            row["held_out_area_bias"] = float(reliability.area_bias[label])
            row["held_out_iou"] = float(reliability.iou[label])
        rows.append(row)
    return rows
