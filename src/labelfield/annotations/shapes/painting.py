"""Paint shapes into any window, as classes or as objects, in an order that loses none."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from labelfield.annotations.shapes.geometry import Area, pixel_bounds
from labelfield.images.tiles import Window

_ENCLOSED_SHARE = 0.9
_PROBE_SIDE = 512


class WindowIndex:
    """Finds which of many windows meet another, in a time that does not grow with the number that do not.

    Each is filed under its corner's cell, in a grid whose cells are at least as large as it.
    """

    def __init__(self, windows: Sequence[Window]) -> None:
        self.windows = windows
        self._grids: dict[int, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        for number, window in enumerate(windows):
            side = 4 ** -(-max(*window.shape, 8).bit_length() // 2)
            self._grids[side].setdefault((window.top // side, window.left // side), []).append(number)

    def meeting(self, window: Window) -> list[int]:
        """The positions, in order, of the windows that share a pixel with this one."""
        top, left, bottom, right = window
        near: list[int] = []
        for side, cells in self._grids.items():
            rows = range(top // side - 1, bottom // side + 1)
            columns = range(left // side - 1, right // side + 1)
            for cell in product(rows, columns) if len(rows) * len(columns) < len(cells) else cells:
                near += cells.get(cell, ())
        edges = ((number, *self.windows[number]) for number in sorted(near))
        return [at for at, y0, x0, y1, x1 in edges if y0 < bottom and top < y1 and x0 < right and left < x1]


class Painting:
    """The shapes on one image, each a list of areas. Later ones cover those that they do not enclose."""

    def __init__(self, shapes: Sequence[Sequence[Area]], whole: Window) -> None:
        self.whole = whole
        self._areas = [area for shape in shapes for area in shape]
        self.owners = [number for number, shape in enumerate(shapes) for _ in shape]
        """The shape that each area belongs to."""
        self.index = WindowIndex([pixel_bounds(area.extent).overlap(whole) for area in self._areas])
        self._ranks = self._rank_areas()

    def paint(self, values: np.ndarray, window: Window | None) -> np.ndarray:
        """A window with `values[n]` on the pixels of shape n, and `values[-1]` on the undrawn ones."""
        window = window or self.whole
        painted = np.full(window.shape, values[-1])
        for number in sorted(self.index.meeting(window), key=self._ranks.__getitem__):
            part = window.overlap(self.index.windows[number])
            covered = self._areas[number].covers(part)
            painted[part.within(window).slices][covered] = values[self.owners[number]]
        return painted

    def _rank_areas(self) -> list[tuple[int, ...]]:
        """Sort keys that put each area in its own place, or straight after the last area that encloses it."""
        sizes = [prod(window.shape) for window in self.index.windows]
        ranks: list[tuple[int, ...]] = [(number,) for number in range(len(sizes))]
        for inner in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
            for outer in self.index.meeting(self.index.windows[inner]):
                is_over = ranks[outer] > ranks[inner] and self.owners[outer] != self.owners[inner]
                if is_over and _ENCLOSED_SHARE * sizes[outer] > sizes[inner] and self._encloses(outer, inner):
                    ranks[inner] = (*ranks[outer], inner)
        return ranks

    def _encloses(self, outer: int, inner: int) -> bool:
        bounds = self.index.windows[inner]
        shared = bounds.overlap(self.index.windows[outer])
        if prod(shared.shape) < _ENCLOSED_SHARE**2 * prod(bounds.shape):
            return False
        probe = shared.grown([min(0, (_PROBE_SIDE - side) // 2) for side in shared.shape])
        own = self._areas[inner].covers(probe)
        return bool((own & self._areas[outer].covers(probe)).sum() > _ENCLOSED_SHARE * own.sum())
