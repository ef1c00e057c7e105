"""SLIC superpixels (Achanta et al., 2012): k-means on colour and position, started from a grid.

Superpixel `row * columns + column` grows from that cell of the grid, and a pixel chooses among the four
seeds around it. Superpixels are not forced to be connected, so specks of one colour may share one, and a
few may end up empty. Colours are taken as they come, so that the tiles of one image agree.
"""

import numpy as np

from labelfield.runtime.compiled import kernel


def grid_shape(shape: tuple[int, ...], size: float) -> tuple[int, int]:
    """The rows and columns of seeds, about `size` pixels apart."""
    return max(1, round(shape[0] / max(size, 1))), max(1, round(shape[1] / max(size, 1)))


def slic(colours: np.ndarray, size: float, compactness: float = 0.1, rounds: int = 3) -> np.ndarray:
    """Int32 superpixel numbers for (H, W, 3) float32 `colours`.

    `compactness` is the colour distance that counts as much as a distance of `size` pixels.
    """
    if colours.ndim != 3 or colours.shape[2] != 3:
        raise ValueError(f"colours must be height x width x 3, not {colours.shape}")
    rows, columns = grid_shape(colours.shape, size)
    return _slic(
        np.ascontiguousarray(colours, np.float32), rows, columns, np.float32(compactness / size), rounds
    )


@kernel
def _slic(colours: np.ndarray, rows: int, columns: int, step: np.float32, rounds: int) -> np.ndarray:
    height, width, _ = colours.shape
    labels = np.empty((height, width), np.int32)
    for y in range(height):
        first = y * rows // height * columns
        for x in range(width):
            labels[y, x] = first + np.int32((x + 0.5) * (columns / width))
    left = np.empty(width, np.int32)
    for x in range(width):
        left[x] = np.floor((x + 0.5) * columns / width - 0.5)

    centres = np.empty((rows * columns, 6), np.float32)
    # The candidates of one row of pixels, laid out by column so that the search vectorises.
    candidates = np.empty((4, 5, width), np.float32)
    numbers = np.empty((4, width), np.int32)
    row_colours = np.empty((3, width), np.float32)
    best = np.empty(width, np.float32)
    for _ in range(rounds):
        _update_centres(colours, labels, step, centres)
        laid_out = -2
        for y in range(height):
            above = int(np.floor((y + 0.5) * rows / height - 0.5))
            if above != laid_out:
                laid_out = above
                for k in range(4):
                    first = min(max(above + k // 2, 0), rows - 1) * columns
                    for x in range(width):
                        number = np.uint32(first + min(max(left[x] + k % 2, 0), columns - 1))
                        numbers[k, x] = number
                        for axis in range(5):
                            candidates[k, axis, x] = centres[number, axis]
            for x in range(width):
                best[x] = np.inf
                for axis in range(3):
                    row_colours[axis, x] = colours[y, x, axis]
            for k in range(4):
                _keep_nearer(row_colours, np.float32(y), step, candidates[k], numbers[k], best, labels[y])
    return labels


@kernel
def _update_centres(colours: np.ndarray, labels: np.ndarray, step: np.float32, centres: np.ndarray) -> None:
    centres[:] = 0
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            number = np.uint32(labels[y, x])
            for axis in range(3):
                centres[number, axis] += colours[y, x, axis]
            centres[number, 3] += np.float32(y) * step
            centres[number, 4] += np.float32(x) * step
            centres[number, 5] += np.float32(1)
    for seed in range(len(centres)):
        count = centres[seed, 5]
        for axis in range(5):
            centres[seed, axis] = centres[seed, axis] / count if count else np.float32(1e9)


@kernel
def _keep_nearer(
    colours: np.ndarray,
    y: np.float32,
    step: np.float32,
    centres: np.ndarray,
    numbers: np.ndarray,
    best: np.ndarray,
    labels: np.ndarray,
) -> None:
    for x in range(len(best)):
        distance = (y * step - centres[3, x]) ** 2 + (np.float32(x) * step - centres[4, x]) ** 2
        for axis in range(3):
            distance += (colours[axis, x] - centres[axis, x]) ** 2
        nearest, label, number = best[x], labels[x], numbers[x]
        labels[x] = number if distance < nearest else label
        best[x] = distance if distance < nearest else nearest
