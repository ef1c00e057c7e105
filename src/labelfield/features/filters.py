"""A fast filter bank: colour, edges, ridges and texture energy on a Gaussian pyramid."""

from typing import NamedTuple

import cv2
import numpy as np

from labelfield.runtime.compiled import kernel

_SIGNED, _ENERGIES = 4, 6


class FilterMaps(NamedTuple):
    """Maps that each span the image, finest first. Each level is half the size of the one before."""

    colours: list[np.ndarray]
    shapes: list[np.ndarray]
    """The gradient and the Hessian's eigenvalues."""
    energies: list[np.ndarray]
    """Magnitudes of edges in four directions, of blobs, and of colour edges."""
    textures: list[np.ndarray]
    """The finer levels' energies, averaged over wider neighbourhoods."""


def filter_bank(colours: np.ndarray, levels: int) -> FilterMaps:
    """Filter (H, W, C) float32 principal colours, of which the first stands for brightness."""
    maps = FilterMaps([colours], [], [], [])
    for _ in range(levels):
        shapes, energies = _responses(cv2.copyMakeBorder(maps.colours[-1], 1, 1, 1, 1, cv2.BORDER_REPLICATE))
        maps.shapes.append(shapes)
        maps.energies.append(energies)
        maps.colours.append(_halve(maps.colours[-1]))
    maps.colours.append(_halve(maps.colours[-1]))
    for level, energies in enumerate(maps.energies[:-1]):
        near = _halve(_halve(energies))
        maps.textures.extend([near, _halve(_halve(near))] if level < 2 else [_halve(near)])
    return maps


def _halve(values: np.ndarray) -> np.ndarray:
    """Unlike `cv2.pyrDown`, this keeps the map centred on the image."""
    size = (-(-values.shape[1] // 2), -(-values.shape[0] // 2))
    return cv2.resize(cv2.GaussianBlur(values, (3, 3), 0), size, interpolation=cv2.INTER_LINEAR)


@kernel
def _responses(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    shapes = np.empty((height, width, _SIGNED), np.float32)
    energies = np.empty((height, width, _ENERGIES), np.float32)
    half, quarter = np.float32(0.5), np.float32(0.25)
    for y in range(height):
        up, row, down = padded[y], padded[y + 1], padded[y + 2]
        for x in range(width):
            falling, rising = down[x + 2, 0] - up[x, 0], up[x + 2, 0] - down[x, 0]
            dx = half * (row[x + 2, 0] - row[x, 0]) + quarter * (falling + rising)
            dy = half * (down[x + 1, 0] - up[x + 1, 0]) + quarter * (falling - rising)
            dxx = row[x, 0] + row[x + 2, 0] - row[x + 1, 0] - row[x + 1, 0]
            dyy = up[x + 1, 0] + down[x + 1, 0] - row[x + 1, 0] - row[x + 1, 0]
            dxy = quarter * (up[x, 0] + down[x + 2, 0] - up[x + 2, 0] - down[x, 0])
            mean, gap = half * (dxx + dyy), np.sqrt(quarter * (dxx - dyy) ** 2 + dxy * dxy)
            shapes[y, x, 0], shapes[y, x, 1] = dx, dy
            shapes[y, x, 2], shapes[y, x, 3] = mean + gap, mean - gap
            tint = np.float32(0)
            for band in range(1, 3):
                tint += abs(row[x + 2, band] - row[x, band]) + abs(down[x + 1, band] - up[x + 1, band])
            energies[y, x, 0], energies[y, x, 1] = abs(dx), abs(dy)
            energies[y, x, 2], energies[y, x, 3] = abs(falling), abs(rising)
            energies[y, x, 4], energies[y, x, 5] = abs(mean), tint
    return shapes, energies
