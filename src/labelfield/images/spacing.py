"""The physical size of a pixel or a voxel."""

from typing import NamedTuple


class Spacing(NamedTuple):
    sizes: tuple[float, ...]
    """The distance between neighbours along each axis of the grid: y and x, or z, y and x."""
    unit: str
