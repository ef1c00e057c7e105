"""Windows on an image, and the one way of cutting an image into overlapping tiles."""

from itertools import pairwise, product
from typing import NamedTuple


class Window(NamedTuple):
    """A rectangle of pixels, ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


class Tile(NamedTuple):
    """A `core` whose result is kept, and the larger `window` that is looked at to get it."""

    core: Window
    window: Window

    @property
    def core_in_window(self) -> tuple[slice, slice]:
        top, left = self.core.top - self.window.top, self.core.left - self.window.left
        height, width = self.core.shape
        return slice(top, top + height), slice(left, left + width)


def cut_tiles(shape: tuple[int, ...], side: int, margin: int = 0) -> list[Tile]:
    """Cover an image, row by row, with the fewest near-equal cores of at most `side` pixels a side."""
    height, width = shape[:2]
    return [
        Tile(
            Window(top, left, bottom, right),
            Window(
                max(top - margin, 0),
                max(left - margin, 0),
                min(bottom + margin, height),
                min(right + margin, width),
            ),
        )
        for (top, bottom), (left, right) in product(_spans(height, side), _spans(width, side))
    ]


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    count = -(-length // side)
    return list(pairwise(length * index // count for index in range(count + 1)))
