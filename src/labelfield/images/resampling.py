"""Windows of an image, or of its labels, on a finer or a coarser grid. Neighbouring windows agree exactly."""

import math
from collections.abc import Callable

import numpy as np

from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window

Grid = tuple[int, ...]
Reader = Callable[[Window], np.ndarray]


class Resampled(DerivedSource):
    """Pixels that hold no measurement take no part in their neighbours' values."""

    def __init__(self, base: ImageSource, grid: Grid) -> None:
        super().__init__(base)
        self.shape, self.georeference, self.valid = (*grid, base.bands), None, None
        if base.spacing:
            sizes = np.multiply(base.spacing.sizes, np.divide(base.grid, grid))
            self.spacing = Spacing(tuple(sizes.tolist()), base.spacing.unit)

    @property
    def may_have_gaps(self) -> bool:
        return self.base.may_have_gaps

    def read(self, window: Window | None = None) -> np.ndarray:
        sums = interpolated(self._weighted, self.base.grid, self.grid, window)
        values = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-9)
        return (values if self.dtype.kind == "f" else np.rint(values)).astype(self.dtype)

    def missing(self, pixels: np.ndarray, window: Window | None = None) -> np.ndarray | None:
        if not self.may_have_gaps:
            return None
        missing = interpolated(self._weighted, self.base.grid, self.grid, window)[..., -1] == 0
        return missing if missing.any() else None

    def plane(self, index: int, axis: int = 0) -> ImageSource:
        """A plane of the base, resampled, so that it knows its gaps."""
        nearest_index = (2 * index + 1) * self.base.grid[axis] // (2 * self.grid[axis])
        return Resampled(self.base.plane(nearest_index, axis), self.bounds.face(axis).shape)

    def _weighted(self, window: Window) -> np.ndarray:
        """The base's pixels and then a band of ones, all zero where there is no measurement."""
        pixels = self.base.read(window)
        values = np.concatenate([pixels, np.ones((*window.shape, 1), np.float32)], axis=-1)
        if (missing := self.base.missing(pixels, window)) is not None:
            values[missing] = 0
        return values


def nearest(read: Reader, old: Grid, new: Grid, window: Window | None) -> np.ndarray:
    """A window, on the `new` grid, of labels that are read on the `old` one."""
    window = window or Window.whole(new)
    seen = support(window, old, new)
    values = read(seen)
    for axis, span in enumerate(window.slices):
        values = values.take((2 * np.r_[span] + 1) * old[axis] // (2 * new[axis]) - seen.start[axis], axis)
    return values


def interpolated(read: Reader, old: Grid, new: Grid, window: Window | None) -> np.ndarray:
    """The same for floats (..., bands), under a triangular filter as wide as the larger pixel."""
    from scipy import sparse  # It is slow to import, and few images are resampled.

    window = window or Window.whole(new)
    seen = support(window, old, new)
    values = read(seen)
    for axis, step in enumerate(np.divide(old, new)):
        centres = (np.arange(window.start[axis], window.stop[axis]) + 0.5) * step - 0.5 - seen.start[axis]
        reach, length = max(step, 1), values.shape[axis]
        taps = np.floor(centres)[:, None] + np.arange(1 - math.ceil(reach), 1 + math.ceil(reach))
        weights = np.maximum(1 - np.abs(taps - centres[:, None]) / reach, 0)
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(values.dtype)
        places = np.indices(taps.shape)[0].ravel(), taps.clip(0, length - 1).astype(np.intp).ravel()
        matrix = sparse.csr_array((weights.ravel(), places), shape=(len(centres), length))
        rows = np.moveaxis(values, axis, 0)
        values = np.moveaxis((matrix @ rows.reshape(length, -1)).reshape(-1, *rows.shape[1:]), 0, axis)
    return np.ascontiguousarray(values)


def support(window: Window, old: Grid, new: Grid) -> Window:
    """The pixels of the `old` grid that a window on the `new` one is computed from."""
    reach = [math.ceil(before / after) * (before != after) for before, after in zip(old, new, strict=True)]
    return covering(window, new, old).grown(reach).overlap(Window.whole(old))


def covering(window: Window, old: Grid, new: Grid) -> Window:
    """The least window on the `new` grid that covers one on the `old`."""
    starts = (edge * after // before for edge, before, after in zip(window.start, old, new, strict=True))
    stops = (-(-edge * after // before) for edge, before, after in zip(window.stop, old, new, strict=True))
    return Window(*starts, *stops)
