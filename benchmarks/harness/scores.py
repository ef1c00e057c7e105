"""Scores of masks and of objects. They share no code with labelfield's own."""

from collections.abc import Iterable

import numpy as np

from benchmarks.harness.sets import UNLABELLED

Arrays = Iterable[np.ndarray]

CALIBRATION_IMAGES = 10
"""Calibration is measured on at most so many of the test images, evenly spaced."""


def pixel_scores(truths: Arrays, predictions: Arrays, only: list[int] | None = None) -> dict[str, float]:
    """Mean IoU and accuracy in percent, pooled over all labelled pixels, and the area factor.

    Means are over the classes `only`, or else those in the truth. The area factor is the geometric mean of
    the factor, at most 10, by which a class's total area is too large or too small.
    """
    table = np.zeros((256, 256), np.int64)
    for truth, predicted in zip(truths, predictions, strict=True):
        if truth.shape != predicted.shape:
            raise ValueError(f"shapes differ: {truth.shape} and {predicted.shape}")
        known = truth != UNLABELLED
        table += _contingency(truth[known], predicted[known], table.shape)
    present = only or table.sum(axis=1) > 0
    hits, true, found = np.diag(table)[present], table.sum(axis=1)[present], table.sum(axis=0)[present]
    return {
        "mIoU": 100 * np.mean(hits / (true + found - hits)),
        "accuracy": 100 * np.trace(table) / table.sum(),
        "area factor": np.exp(np.abs(np.log((found / true).clip(0.1, 10))).mean()),
    }


def object_scores(truths: Arrays, predictions: Arrays) -> dict[str, float]:
    """Scores in percent of masks in which each object has its own number, and 0 is the background.

    An object is found if its IoU with a predicted one passes 0.5, or 0.75. "Matched" is found / (found +
    missed + spurious), pooled over the images, which StarDist and Cellpose call average precision. The count
    error is the summed error of the images' counts, over the true count.
    """
    overlaps, counts = [], []
    for pair in zip(truths, predictions, strict=True):
        truth, predicted = (np.searchsorted(np.union1d(ids, [0]), ids).ravel() for ids in pair)
        table = _contingency(truth, predicted, (truth.max() + 1, predicted.max() + 1))
        unions = table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table
        overlaps.append((table / np.maximum(unions, 1))[1:, 1:].ravel())
        counts.append((truth.max(), predicted.max()))
    true, said = np.transpose(counts)

    def matched(least_iou: float) -> float:
        found = np.sum(np.concatenate(overlaps) > least_iou)
        return 100 * found / (true.sum() + said.sum() - found)

    return {
        "matched": matched(0.5),
        "matched at 0.75": matched(0.75),
        "count error": 100 * np.abs(true - said).sum() / true.sum(),
    }


def calibration_error(truths: Arrays, probabilities: Arrays, bins: int = 15) -> float:
    """The mean gap in percent between confidence and accuracy, over bins. Classes are the first axis."""
    gaps, count = np.zeros(bins), 0
    for truth, found in zip(truths, probabilities, strict=True):
        known = truth != UNLABELLED
        confidence, is_right = found.max(axis=0)[known], (found.argmax(axis=0) == truth)[known]
        gaps += np.bincount(np.minimum(confidence * bins, bins - 1).astype(int), confidence - is_right, bins)
        count += len(confidence)
    return 100 * np.abs(gaps).sum() / count


def _contingency(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    cells = np.ravel_multi_index((rows.astype(int), columns.astype(int)), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
