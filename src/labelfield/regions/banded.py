"""Cholesky solves for positive definite matrices whose entries lie near the diagonal.

Unlike LAPACK's banded routines, these skip each row's leading zeros and start no threads.
"""

from typing import NamedTuple

import numpy as np

from labelfield.runtime.compiled import kernel


class Cholesky(NamedTuple):
    """A lower triangle whose row i holds columns `firsts[i]` to i, ending at `values[diagonals[i]]`."""

    values: np.ndarray
    firsts: np.ndarray
    diagonals: np.ndarray


def factorise(diagonal: np.ndarray, ends: np.ndarray, entries: np.ndarray) -> Cholesky:
    """Factorise the symmetric matrix with this `diagonal`, and `entries` (E,) at the places `ends` (2, E)."""
    rows, columns = ends.max(axis=0), ends.min(axis=0)
    firsts = np.arange(len(diagonal))
    np.minimum.at(firsts, rows, columns)
    diagonals = np.cumsum(np.arange(len(diagonal)) - firsts + 1) - 1
    values = np.zeros(diagonals[-1] + 1)
    values[diagonals] = diagonal
    values[diagonals[rows] - rows + columns] = entries
    _factorise(values, firsts, diagonals)
    return Cholesky(values, firsts, diagonals)


@kernel
def _factorise(values: np.ndarray, firsts: np.ndarray, diagonals: np.ndarray) -> None:
    for i in range(len(firsts)):
        for j in range(firsts[i], i + 1):
            place, shared = diagonals[i] - i + j, j - max(firsts[i], firsts[j])
            rest = values[place] - _dot(values, place - shared, values, diagonals[j] - shared, shared)
            values[place] = np.sqrt(rest) if i == j else rest / values[diagonals[j]]


@kernel
def solve(factor: Cholesky, right: np.ndarray) -> np.ndarray:
    """The x for which the factorised matrix times x is `right`."""
    values, firsts, diagonals = factor
    x = right.copy()
    for i in range(len(x)):
        length = i - firsts[i]
        x[i] = (x[i] - _dot(values, diagonals[i] - length, x, firsts[i], length)) / values[diagonals[i]]
    for i in range(len(x) - 1, -1, -1):
        x[i] = solved = x[i] / values[diagonals[i]]
        for back in range(1, i - firsts[i] + 1):
            x[np.uint64(i - back)] -= solved * values[np.uint64(diagonals[i] - back)]
    return x


@kernel
def _dot(a: np.ndarray, a_start: int, b: np.ndarray, b_start: int, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += a[np.uint64(a_start + k)] * b[np.uint64(b_start + k)]
    return total
