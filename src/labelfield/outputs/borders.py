"""The perimeter of objects in an image and their surface in a volume, as scikit-image estimates them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from labelfield.images.tiles import Window
from labelfield.outputs.runs import Runs
from labelfield.runtime.compiled import kernel

# The length that a border pixel adds, by how many border pixels lie at its sides and at its corners
# (Benkrid and Crookes, 2000).
_LENGTHS = np.zeros((5, 5))
_LENGTHS[2:4, :3], _LENGTHS[:2, 2:4] = 1, np.eye(2) * math.sqrt(2)
_LENGTHS[1, 1:3] = (1 + math.sqrt(2)) / 2


def add_borders(runs: Runs, core: Window, spacing: Sequence[float], totals: np.ndarray) -> None:
    """Add to `totals`, by object number, the part of each object's border that lies in a window."""
    if len(runs.grid) == 2:
        _add_perimeters(runs.read(core.grown(2)), _LENGTHS, float(spacing[0]), float(spacing[1]), totals)
        return
    # A cube of eight voxels belongs to the window that holds its last one, or that ends the volume.
    stops = (stop + (stop == length) for stop, length in zip(core.stop, runs.grid, strict=True))
    _add_surfaces(runs.read(Window(*core.grown(1).start, *stops)), _cube_areas(tuple(spacing)), totals)


@lru_cache(8)
def _cube_areas(spacing: tuple[float, ...]) -> np.ndarray:
    """The area that marching cubes gives to each way of filling a cube's corners, which are the bits."""
    from skimage.measure import marching_cubes, mesh_surface_area

    areas = np.zeros(256)
    for filling in range(1, 255):
        cube = (filling >> np.arange(8) & 1).reshape(2, 2, 2)
        areas[filling] = mesh_surface_area(*marching_cubes(cube, 0.5, spacing=spacing)[:2])
    return areas


@kernel
def _add_perimeters(
    numbers: np.ndarray, lengths: np.ndarray, height: float, width: float, totals: np.ndarray
) -> None:
    """Where pixels are not square, a pixel's length is stretched as the steps to its neighbours are."""
    diagonal = np.hypot(height, width)
    for y in range(2, numbers.shape[0] - 2):
        for x in range(2, numbers.shape[1] - 2):
            number = numbers[y, x]
            if not number or not _on_border(numbers, y, x, number):
                continue
            at_sides, at_corners, steps = 0, 0, 0.0
            for down in range(-1, 2):
                for across in range(-1, 2):
                    if (down or across) and _on_border(numbers, y + down, x + across, number):
                        at_corners += down * across != 0
                        at_sides += down * across == 0
                        steps += diagonal if down * across else height if down else width
            if steps:
                totals[number] += lengths[at_sides, at_corners] * steps / (at_sides + at_corners * 2**0.5)


@kernel
def _on_border(numbers: np.ndarray, y: int, x: int, number: int) -> bool:
    return numbers[y, x] == number and not (
        numbers[y - 1, x] == numbers[y + 1, x] == numbers[y, x - 1] == numbers[y, x + 1] == number
    )


@kernel
def _add_surfaces(numbers: np.ndarray, areas: np.ndarray, totals: np.ndarray) -> None:
    cube = np.empty(8, np.uint32)
    for z in range(numbers.shape[0] - 1):
        for y in range(numbers.shape[1] - 1):
            for x in range(numbers.shape[2] - 1):
                is_mixed = False
                for corner in range(8):
                    cube[corner] = numbers[z + (corner >> 2), y + (corner >> 1 & 1), x + (corner & 1)]
                    is_mixed |= cube[corner] != cube[0]
                for corner in range(8 if is_mixed else 0):
                    filling = 0
                    for other in range(8):
                        filling |= (cube[other] == cube[corner]) << other
                    if filling & -filling == 1 << corner:  # Each object is counted at its first corner.
                        totals[cube[corner]] += areas[filling]
