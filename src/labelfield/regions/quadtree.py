"""The regions of McAuley et al. (2009): the image, its quarters, their quarters, and so on (eq. 1).

Nodes are numbered level by level, and row by row within a level. Rectangles are (x0, y0, x1, y1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelfield.runtime.records import stored_as

_LEAST_OVERLAP = 0.25


@stored_as("quadtree")
@dataclass(frozen=True)
class Quadtree:
    """`depth` levels, each cutting the regions of the one above into `branching` x `branching`."""

    depth: int = 4
    branching: int = 2

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def sides(self) -> np.ndarray:
        """(depth,) the number of regions along a side of each level."""
        return self.branching ** np.arange(self.depth)

    @cached_property
    def starts(self) -> np.ndarray:
        """(depth + 1,) the first node of each level, then the number of nodes."""
        return np.concatenate([[0], np.cumsum(self.sides**2)])

    @cached_property
    def levels(self) -> np.ndarray:
        """(N,) each node's level."""
        return np.repeat(np.arange(self.depth), self.sides**2)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's row and column within its level."""
        return np.divmod(np.arange(len(self)) - self.starts[self.levels], self.sides[self.levels])

    @cached_property
    def parents(self) -> np.ndarray:
        """(N,) each node's parent; the root is its own."""
        rows, columns = self.cells
        above = np.maximum(self.levels - 1, 0)
        return self.starts[above] + rows // self.branching * self.sides[above] + columns // self.branching

    @cached_property
    def shares(self) -> np.ndarray:
        """(N,) weights that sum to 1 and give every level the same total."""
        return 1 / (self.depth * self.sides[self.levels] ** 2)

    def rectangles(self, shape: tuple[int, ...]) -> np.ndarray:
        """(N, 4) the regions of an image of this height and width, in fractions of pixels."""
        height, width = shape[:2]
        rows, columns = self.cells
        corners = np.stack([columns, rows, columns + 1, rows + 1], axis=1)
        return corners * [width, height, width, height] / self.sides[self.levels, None]

    def grids(self, values: np.ndarray) -> list[np.ndarray]:
        """Per-node `values` (N, ...) as one (side, side, ...) array for each level."""
        levels = np.split(values, self.starts[1:-1])
        return [
            level.reshape(side, side, *values.shape[1:])
            for level, side in zip(levels, self.sides, strict=True)
        ]

    def homes(self, patches: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The deepest node that each of the (P, 4) `patches` belongs to.

        A patch belongs to a region that holds its centre and a quarter of its area (section 5).
        It then belongs to all of that region's ancestors too.
        """
        regions = self.rectangles(shape)
        centres = (patches[:, :2] + patches[:, 2:]) / 2 / [shape[1], shape[0]]
        homes = np.zeros(len(patches), np.intp)
        for start, side in zip(self.starts[1:-1], self.sides[1:], strict=True):
            columns, rows = (centres * side).astype(np.intp).T
            nodes = start + rows * side + columns
            homes = np.where(holds(regions[nodes], patches), nodes, homes)
        return homes


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The areas that rectangles (..., 4) have in common, with broadcasting."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def holds(regions: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Whether each patch belongs to its region, with broadcasting."""
    x0, y0, x1, y1 = np.moveaxis(patches, -1, 0)
    left, top, right, bottom = np.moveaxis(regions, -1, 0)
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    centred = (left <= x) & (x < right) & (top <= y) & (y < bottom)
    return centred & (overlap(regions, patches) >= _LEAST_OVERLAP * (x1 - x0) * (y1 - y0))
