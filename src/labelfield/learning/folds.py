"""Cross-validation folds that never hold out so much of a class that the rest could not teach it."""

import numpy as np


def deal_folds(total: int, *keys: np.ndarray) -> np.ndarray:
    """Each item's fold, dealt in turn in the order of the `keys`, of which the last counts most."""
    return np.argsort(np.lexsort(keys)) % total


def too_rare_to_hold_out(counts: np.ndarray, folds: np.ndarray, total: int, most: float = 0.7) -> np.ndarray:
    """(total, L): true where a fold holds over the fraction `most` of a class's `counts` (items, L)."""
    by_fold = np.stack([counts[folds == fold].sum(axis=0) for fold in range(total)])
    return by_fold > most * by_fold.sum(axis=0)
