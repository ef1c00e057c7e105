"""Moving values from pixels and coarse maps to superpixels."""

import numpy as np

from labelfield.runtime.compiled import kernel


@kernel
def pool(values: np.ndarray, superpixels: np.ndarray, count: int) -> np.ndarray:
    """The mean (count, D) of float32 `values` (H, W, D) in each superpixel; zero in an empty one."""
    means = np.zeros((count, values.shape[2]), np.float32)
    areas = np.zeros(count, np.float32)
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            number = np.uint32(superpixels[y, x])
            areas[number] += 1
            for d in range(values.shape[2]):
                means[number, d] += values[y, x, d]
    for node in range(count):
        share = np.float32(1) / max(areas[node], np.float32(1))
        for d in range(values.shape[2]):
            means[node, d] *= share
    return means


@kernel
def centroids(superpixels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each superpixel's centre (count, 2), as shares of the height and width, and its area in pixels."""
    height, width = superpixels.shape
    centres = np.zeros((count, 2), np.float32)
    areas = np.zeros(count, np.float32)
    for y in range(height):
        for x in range(width):
            number = np.uint32(superpixels[y, x])
            areas[number] += 1
            centres[number, 0] += np.float32(y + 0.5)
            centres[number, 1] += np.float32(x + 0.5)
    for node in range(count):
        centres[node, 0] /= max(areas[node], 1) * height
        centres[node, 1] /= max(areas[node], 1) * width
    return centres, areas


@kernel
def count_labels(mask: np.ndarray, superpixels: np.ndarray, count: int, classes: int) -> np.ndarray:
    """The pixels (count, classes) of each class in each superpixel. Higher mask values are not counted."""
    counts = np.zeros((count, classes), np.float32)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x] < classes:
                counts[superpixels[y, x], mask[y, x]] += 1
    return counts


@kernel
def sample_into(values: np.ndarray, places: np.ndarray, out: np.ndarray, start: int) -> None:
    """Interpolate a map (h, w, D) at `places` (n, 2), given as shares of its sides, into `out[:, start:]`."""
    height, width, depth = values.shape
    for n in range(len(places)):
        y = min(max(places[n, 0] * height - 0.5, 0), height - 1)
        x = min(max(places[n, 1] * width - 0.5, 0), width - 1)
        top, left = np.uint32(y), np.uint32(x)
        bottom, right = np.uint32(min(top + 1, height - 1)), np.uint32(min(left + 1, width - 1))
        down, across = np.float32(y - top), np.float32(x - left)
        for d in range(depth):
            upper = values[top, left, d] + across * (values[top, right, d] - values[top, left, d])
            lower = values[bottom, left, d] + across * (values[bottom, right, d] - values[bottom, left, d])
            out[n, np.uint64(start + d)] = upper + down * (lower - upper)


def sample(maps: list[np.ndarray], places: np.ndarray, beside: np.ndarray | None = None) -> np.ndarray:
    """The values at `places` of maps that each span the image, side by side, then the columns `beside`."""
    width = sum(values.shape[2] for values in maps) + (0 if beside is None else beside.shape[1])
    out, start = np.empty((len(places), width), np.float32), 0
    for values in maps:
        sample_into(values, places, out, start)
        start += values.shape[2]
    if beside is not None:
        out[:, start:] = beside
    return out
