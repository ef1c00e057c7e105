"""Measurements as CSV files."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from labelfield.classes import UNLABELLED, Classes
from labelfield.images.spacing import Spacing
from labelfield.outputs.objects import Objects

Cell = str | int | float | None

AREA_COLUMNS = (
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
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def area_rows(objects: Objects, classes: Classes, spacing: Spacing | None) -> list[list[Cell]]:
    """A row of `AREA_COLUMNS` for each class. Shares are of the labelled pixels."""
    (height, width), unit = spacing or Spacing((1, 1), "px")
    labelled = max(int(objects.areas[objects.labels != UNLABELLED].sum()), 1)
    rows: list[list[Cell]] = []
    for label, name in enumerate(classes.names):
        areas = objects.areas[objects.labels == label]
        pixels = int(areas.sum())
        sizes = [
            float(statistic(areas)) * width * height if len(areas) else None
            for statistic in (np.mean, np.median, np.min, np.max)
        ]
        rows.append(
            [name, pixels, pixels / labelled, pixels * width * height, f"{unit}^2", len(areas), *sizes]
        )
    return rows


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """CSV in which no text can be taken for a formula by a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(_shown, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    path.write_bytes(csv_text(columns, rows).encode(errors="backslashreplace"))


def _shown(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
