"""What strokes can show of a model: whether it recognises each of them when it has not seen it.

That is no estimate of IoU. Strokes lie inside things, and most errors lie along outlines and in places that
are unlike anything painted.
"""

from collections.abc import Sequence

import numpy as np

from labelfield.models.mixture.strokes.constants import Round
from labelfield.models.mixture.strokes.expert_fitting import Examples, fit_kernel_experts
from labelfield.models.mixture.strokes.reading import Reading
from labelfield.runtime.tasks import map_tasks

_MOST_NAMED = 3


def recognise_held_out(reading: Reading, weights: Round, folds: int) -> np.ndarray:
    """(L, L): how many strokes of each class were taken for each class. An only stroke is not tried."""
    rows, places = reading.painted
    labels = places.argmax(axis=1)
    strokes, numbers = np.unique(np.column_stack([labels, reading.strokes]), axis=0, return_inverse=True)
    is_tried = np.bincount(strokes[:, 0])[strokes[:, 0]] > 1
    fold_of = np.where(is_tried, np.arange(len(strokes)) % folds, -1)[numbers.ravel()]

    def scores(fold: int) -> np.ndarray:
        held, totals = fold_of == fold, np.zeros((len(strokes), places.shape[1]))
        for expert in fit_kernel_experts(Examples(rows, places * ~held[:, None]), reading.anywhere):
            np.add.at(
                totals, numbers.ravel()[held], weights.kernels[expert.view] * expert(rows[expert.view][held])
            )
        return totals

    found = sum(map_tasks(scores, range(folds)), np.zeros(1)).argmax(axis=1)
    classes, table = np.flatnonzero(reading.classes), np.zeros((len(reading.classes),) * 2, np.int64)
    np.add.at(table, (classes[strokes[is_tried, 0]], classes[found[is_tried]]), 1)
    return table


def advice(table: np.ndarray | None, names: Sequence[str]) -> list[str]:
    """Sentences on what strokes cannot show and, given the `table` of those held out, where to paint next."""
    lines = [
        "No estimate of IoU or areas: strokes do not show where outlines lie. "
        "To measure those, label an image or two in full and evaluate the model on them."
    ]
    if table is None:
        return lines
    totals, mistakes = table.sum(axis=1), table * (1 - np.eye(len(table), dtype=table.dtype))
    if totals.any():
        lines.append(f"Of {totals.sum()} strokes, {table.trace()} were recognised when held out.")
    worst = np.argsort(-(mistakes / np.maximum(totals, 1)[:, None]), axis=None, kind="stable")[:_MOST_NAMED]
    if pairs := [
        f"{names[true]} is taken for {names[found]} ({mistakes[true, found]} of {totals[true]})"
        for true, found in zip(*np.unravel_index(worst, table.shape), strict=True)
        if mistakes[true, found]
    ]:
        lines.append(f"Paint more where {', '.join(pairs)}.")
    if untried := [name for name, total in zip(names, totals, strict=True) if not total]:
        lines.append(f"Paint at least two separate strokes of {', '.join(untried)}.")
    return lines
