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

    def overlap(self, other: "Window") -> "Window":
        """The part shared with a window that meets this one."""
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return Window(
            self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left
        )


class Tile(NamedTuple):
    """A `core` whose result is kept, and the larger `window` that is looked at to get it."""

    core: Window
    window: Window

    @property
    def core_in_window(self) -> tuple[slice, slice]:
        return self.core.within(self.window).slices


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
