"""CSV files that a spreadsheet opens as they were meant."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

Cell = str | Path | int | float | None

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 2**12


def open_csv(path: Path, mode: str = "w") -> TextIO:
    """Excel takes a file for UTF-8 only if it starts with a byte order mark."""
    return path.open(mode, encoding="utf-8-sig", errors="backslashreplace", newline="")  # type: ignore[return-value]


def write_rows(stream: TextIO, rows: Iterable[Sequence[Cell]]) -> None:
    """Write CSV in which no text can be taken for a formula, and what is not known is blank."""
    csv.writer(stream).writerows(map(_shown, row) for row in rows)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    with open_csv(path) as stream:
        write_rows(stream, [columns])
        write_rows(stream, rows)


def rows_of(table: Mapping[str, np.ndarray]) -> Iterator[tuple[Cell, ...]]:
    for start in range(0, len(next(iter(table.values()))), _ROWS_AT_ONCE):
        columns = (column[start : start + _ROWS_AT_ONCE].tolist() for column in table.values())
        yield from zip(*columns, strict=True)


def join_csv(path: Path, column: str, parts: Mapping[Path, Path]) -> None:
    """Write the rows of several files, each led by its file's key. A column that a file lacks is blank."""
    columns = {column: None}
    for part in parts.values():
        with open_csv(part, "r") as stream:
            columns |= dict.fromkeys(next(csv.reader(stream)))
    with open_csv(path) as joined:
        writer = csv.DictWriter(joined, list(columns))
        writer.writeheader()
        for key, part in parts.items():
            with open_csv(part, "r") as stream:
                writer.writerows(row | {column: _shown(key)} for row in csv.DictReader(stream))


def _shown(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return None if math.isnan(cell) else f"{cell:.10g}"
    return f"'{cell}" if isinstance(cell, str | Path) and str(cell).startswith(_FORMULA_STARTS) else cell
