"""Work on one slice in several, and fill in the others."""

from collections.abc import Iterable

import numpy as np


def lattice(wanted: range, limits: range, step: int, phase: int = 0, spare: int = 0) -> list[int]:
    """Every `step`th index, from `phase`, that it takes to enclose the `wanted` ones, and `spare` more.

    Any beyond the `limits` are moved onto them. Windows on one volume so share their indices.
    """
    first, last = (wanted[0] - phase) // step - spare, -((phase - wanted[-1]) // step) + spare
    return sorted({min(max(phase + step * at, limits[0]), limits[-1]) for at in range(first, last + 1)})


def widened(wanted: range, spare: int, limits: range) -> range:
    """The `wanted` indices and `spare` more on either side, within the `limits`."""
    return range(max(wanted.start - spare, limits.start), min(wanted.stop + spare, limits.stop))


def add_interpolated(out: np.ndarray, wanted: range, known: Iterable[tuple[int, np.ndarray]]) -> None:
    """Add to `out`, which has an entry for each `wanted` index, the line through the `known` entries."""
    last = None
    for stop, after in known:
        if stop in wanted:
            out[stop - wanted.start] += after
        if last is not None:
            start, before = last
            slope = (after - before) / (stop - start)
            for index in range(max(start + 1, wanted.start), min(stop, wanted.stop)):
                out[index - wanted.start] += before + (index - start) * slope
        last = stop, after


def between(values: np.ndarray, places: np.ndarray | float) -> np.ndarray:
    """Float32 `values` at fractional `places` along their first axis."""
    places = np.clip(places, 0, len(values) - 1)
    before, after = (values[np.intp(rounded(places))].astype(np.float32) for rounded in (np.floor, np.ceil))
    fractions = np.reshape(places % 1, np.shape(places) + (1,) * (values.ndim - 1))
    return before + fractions.astype(np.float32) * (after - before)
