"""Windows on an image or a volume, and the one way of cutting either into overlapping tiles."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple, Self


class Window(tuple[int, ...]):
    """A box of pixels: its start along each axis, then its stop, which is excluded.

    That is (top, left, bottom, right) in an image, and (front, top, left, back, bottom, right) in a volume.
    """

    def __new__(cls, *edges: int) -> Self:
        return super().__new__(cls, edges)

    def __getnewargs__(self) -> tuple[int, ...]:
        return tuple(self)

    @classmethod
    def whole(cls, grid: Sequence[int]) -> Self:
        """The window on all of a grid of this shape."""
        return cls(*[0] * len(grid), *grid)

    @property
    def start(self) -> tuple[int, ...]:
        return self[: len(self) // 2]

    @property
    def stop(self) -> tuple[int, ...]:
        return self[len(self) // 2 :]

    @property
    def top(self) -> int:
        return self.start[-2]

    @property
    def left(self) -> int:
        return self.start[-1]

    @property
    def bottom(self) -> int:
        return self[-2]

    @property
    def right(self) -> int:
        return self[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in zip(self.start, self.stop, strict=True))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop, strict=True))

    def meets(self, other: Window) -> bool:
        return min(self.overlap(other).shape) > 0

    def overlap(self, other: Window) -> Window:
        """The part shared with a window that meets this one."""
        return Window(
            *map(max, self.start, other.start, strict=True), *map(min, self.stop, other.stop, strict=True)
        )

    def within(self, outer: Window) -> Window:
        """The same pixels, counted from the corner of `outer`."""
        return Window(*(edge - origin for edge, origin in zip(self, outer.start * 2, strict=True)))

    def face(self, axis: int) -> Window:
        """This window without one of its axes."""
        return Window(*(edge for at, edge in enumerate(self) if at % len(self.start) != axis))

    def through(self, axis: int, start: int, stop: int) -> Window:
        """This window with a further axis, which undoes `face`."""
        return Window(
            *self.start[:axis], start, *self.start[axis:], *self.stop[:axis], stop, *self.stop[axis:]
        )

    def grown(self, margin: int | Sequence[int]) -> Window:
        """This window with a margin around it, which is one width or one for each axis."""
        margins = _per_axis(margin, len(self.start))
        return Window(
            *(start - width for start, width in zip(self.start, margins, strict=True)),
            *(stop + width for stop, width in zip(self.stop, margins, strict=True)),
        )


class Tile(NamedTuple):
    """A `core` whose result is kept, and the larger `window` that is looked at to get it."""

    core: Window
    window: Window

    @property
    def core_in_window(self) -> tuple[slice, ...]:
        return self.core.within(self.window).slices


def cut_tiles(grid: Sequence[int], side: int | Sequence[int], margin: int | Sequence[int] = 0) -> list[Tile]:
    """Cover a grid, row by row, with the fewest near-equal cores of at most `side` pixels a side.

    `side` and `margin` are one length, or one for each axis.
    """
    whole, spans = Window.whole(grid), map(_spans, grid, _per_axis(side, len(grid)), strict=True)
    cores = (Window(*(start for start, _ in box), *(stop for _, stop in box)) for box in product(*spans))
    return [Tile(core, core.grown(margin).overlap(whole)) for core in cores]


def _per_axis(length: int | Sequence[int], axes: int) -> Sequence[int]:
    return length if isinstance(length, Sequence) else [length] * axes


def _spans(length: int, side: int) -> list[tuple[int, int]]:
    count = -(-length // side)
    return list(pairwise(length * index // count for index in range(count + 1)))
