"""What boxes say about regions, and the price of each label (section 4.4, eq. 8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelfield.annotations.dataset import Box
from labelfield.models.quadtree.hierarchy import Hierarchy
from labelfield.regions.quadtree import Quadtree, overlap


def classes_present(rectangles: np.ndarray, boxes: Sequence[Box], class_count: int) -> np.ndarray:
    """(R, C) bool: whether a box of each class overlaps each of the (R, 4) `rectangles`."""
    present = np.zeros((len(rectangles), class_count), bool)
    for box in boxes:
        present[:, box.label] |= overlap(rectangles, np.array(box[1:])) > 0
    return present


def right_labels(present: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """(..., L) bool: the labels that cost nothing, given the classes `present` (..., C).

    Where several classes meet, any of them is right (footnote 4), and so is any group that holds them all.
    """
    count = present.sum(axis=-1, keepdims=True)
    groups = hierarchy.covers[hierarchy.class_count + 1 :]
    held = np.stack([~present[..., ~members].any(axis=-1) for members in groups], axis=-1)
    return np.concatenate([count == 0, present, held & (count > 1)], axis=-1)


def true_labels(present: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """The narrowest label that stands for all the classes `present`. These obey the hierarchy."""
    right = right_labels(present, hierarchy)
    right[..., 1 : hierarchy.class_count + 1] &= present.sum(axis=-1, keepdims=True) == 1
    return right.argmax(axis=-1)


def label_losses(
    present: np.ndarray, hierarchy: Hierarchy, tree: Quadtree, multiple_weight: float = 1.0
) -> np.ndarray:
    """(B, N, L) δ of eq. 8. A mistake where several classes meet counts `multiple_weight` times."""
    weights = tree.shares * np.where(present.sum(axis=-1) > 1, multiple_weight, 1)
    return ~right_labels(present, hierarchy) * weights[..., None].astype(np.float32)


def level_scores(labels: np.ndarray, right: np.ndarray, tree: Quadtree) -> np.ndarray:
    """(B, depth) the share of each level's regions whose label is right. The mean is 1 − Δ."""
    hits = np.take_along_axis(right, labels[..., None], axis=-1)[..., 0]
    return np.add.reduceat(hits, tree.starts[:-1], axis=-1, dtype=float) / tree.sides**2


@dataclass(frozen=True)
class RegionEvaluation:
    """How well some images' regions were labelled."""

    score: float
    """The share of regions with a right label, every level weighing the same."""
    levels: tuple[float, ...]
    standard_error: float
    """Of `score`, across images."""
    blind_guess: float
    """The score of the best labelling that is the same for every image."""
    violations: int
    """The number of parent and child pairs that break the hierarchy."""


def evaluate_labels(
    labels: np.ndarray, present: np.ndarray, hierarchy: Hierarchy, tree: Quadtree
) -> RegionEvaluation:
    """Compare `labels` (B, N) with the classes `present` (B, N, C)."""
    right = right_labels(present, hierarchy)
    scores = level_scores(labels, right, tree)
    return RegionEvaluation(
        score=float(scores.mean()),
        levels=tuple(scores.mean(axis=0).tolist()),
        standard_error=float(scores.mean(axis=1).std() / len(scores) ** 0.5),
        blind_guess=float(right.mean(axis=0).max(axis=1) @ tree.shares),
        violations=hierarchy.violations(labels, tree.parents),
    )
