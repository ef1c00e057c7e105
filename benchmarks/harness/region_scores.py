"""The score of McAuley et al. (2009) for quadtree labellings. It shares no code with labelfield's own.

A labelling is a list of levels, and level l is 2^l rows of 2^l names: a class, "background" or "multiple".
A region's truth is the set of classes whose boxes overlap it. Where there are several, "multiple" and each
of them count as right. Every level weighs the same.
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

Levels = list[list[list[Any]]]
DEPTH = 4


def region_scores(truths: list[Levels], labellings: list[Levels]) -> dict[str, float]:
    """Percentages, the parent-child pairs that break the hierarchy, and the best fixed labelling's score."""
    scores = 100 * np.array([_level_scores(*pair) for pair in zip(labellings, truths, strict=True)])
    blind = _blind_guess(truths)
    return {
        "score": scores.mean(),
        "standard error": scores.mean(axis=1).std() / len(scores) ** 0.5,
        **{f"level {level}": score for level, score in enumerate(scores.mean(axis=0))},
        "violations": sum(map(_violations, labellings)),
        "blind guess": 100 * np.mean([_level_scores(blind, truth) for truth in truths]),
    }


def read_truth(voc_file: Path) -> Levels:
    root = ElementTree.parse(voc_file).getroot()
    width, height = (int(root.findtext(f"size/{side}")) for side in ("width", "height"))
    corners = [f"bndbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
    boxes = [
        (box.findtext("name"), *map(float, map(box.findtext, corners))) for box in root.findall("object")
    ]

    def overlapping(level: int, row: int, column: int) -> set[str]:
        left, right = (edge * width / 2**level for edge in (column, column + 1))
        top, bottom = (edge * height / 2**level for edge in (row, row + 1))
        return {
            name
            for name, x0, y0, x1, y1 in boxes
            if x0 - 1 < right and x1 > left and y0 - 1 < bottom and y1 > top
        }

    return _for_each_region(overlapping)


def _for_each_region(value: Callable[[int, int, int], Any]) -> Levels:
    return [
        [[value(level, row, column) for column in range(2**level)] for row in range(2**level)]
        for level in range(DEPTH)
    ]


def _is_right(label: str, classes: set[str]) -> bool:
    return (
        label in classes
        or (label == "multiple" and len(classes) > 1)
        or (label == "background" and not classes)
    )


def _level_scores(labelling: Levels, truth: Levels) -> list[float]:
    return [np.vectorize(_is_right)(*level).mean() for level in zip(labelling, truth, strict=True)]


def _violations(labelling: Levels) -> int:
    return sum(
        child != "background" and above[row // 2][column // 2] not in (child, "multiple")
        for above, below in pairwise(labelling)
        for (row, column), child in np.ndenumerate(below)
    )


def _blind_guess(truths: list[Levels]) -> Levels:
    labels = sorted({"background", "multiple"}.union(*(truth[0][0][0] for truth in truths)))

    def best(level: int, row: int, column: int) -> str:
        return max(labels, key=lambda label: sum(_is_right(label, one[level][row][column]) for one in truths))

    return _for_each_region(best)
