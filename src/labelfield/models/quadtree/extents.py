"""What maps of class probabilities say about whether a box reaches a region.

A box is larger than its object: it reaches a region when the object has parts in the region's rows and
parts in its columns, even if none is in the region. So the image is cut into 5 x 5 zones around the
region (far, near, level, near, far), and each zone reports its strongest evidence. The features mean
the same for every class, which lets all classes teach one small network.
"""

import numpy as np

from labelfield.regions.quadtree import Quadtree, overlap
from labelfield.runtime.compiled import kernel

MOST_LOG_ODDS = 8
_OWN_ZONE = 12


def extent_features(maps: np.ndarray, tree: Quadtree, most_log_odds: float = MOST_LOG_ODDS) -> np.ndarray:
    """(N, C, F) features of each region and class, from (rows, columns, C) float32 probabilities."""
    regions = tree.rectangles(maps.shape)
    clipped = maps.clip(np.exp(-most_log_odds), 1 - np.exp(-most_log_odds)).astype(np.float32)
    evidence = np.log(clipped / (1 - clipped)) / most_log_odds + 1
    touched = np.hstack([np.floor(regions[:, :2]), np.ceil(regions[:, 2:])]).astype(np.int64)
    zones = _zone_peaks(evidence, touched).reshape(len(tree), 25, -1)

    rows, columns = np.indices(maps.shape[:2]).reshape(2, -1)
    areas = overlap(regions[:, None], np.column_stack([columns, rows, columns + 1, rows + 1]))
    averaging = (areas / areas.sum(axis=1, keepdims=True)).astype(np.float32)
    share, mean = (averaging @ values.reshape(len(rows), -1) for values in (maps, evidence))
    peak = zones[:, _OWN_ZONE]
    own = share, mean, np.log(tree.sides[tree.levels, None], dtype=np.float32)
    whole_image = np.sqrt(share[:1]), mean[:1], peak[:1]
    any_class = share.sum(axis=1, keepdims=True), peak.max(axis=1, keepdims=True), peak[:1].max(keepdims=True)
    summaries = np.stack(np.broadcast_arrays(*own, *whole_image, *any_class), axis=2)
    return np.concatenate([zones.swapaxes(1, 2), summaries], axis=2)


@kernel
def _zone_peaks(evidence: np.ndarray, regions: np.ndarray) -> np.ndarray:
    rows, columns, classes = evidence.shape
    peaks = np.zeros((len(regions), 5, 5, classes), np.float32)
    for r in range(len(regions)):
        x0, y0, x1, y1 = regions[r]
        for y in range(rows):
            down = (y >= y0 - 1) + (y >= y0) + (y >= y1) + (y > y1)
            for x in range(columns):
                across = (x >= x0 - 1) + (x >= x0) + (x >= x1) + (x > x1)
                for c in range(classes):
                    peaks[r, down, across, c] = max(peaks[r, down, across, c], evidence[y, x, c])
    return peaks
