"""Cut round things apart where they touch, by a watershed of the distance to the outline."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from labelfield.images.tiles import Window
from labelfield.outputs.runs import Runs

_WIDEST_NECK = 0.95
"""A neck is cut if it is narrower than this share of the thinner of the two bodies that it joins."""
_RIPPLE = 1.0
"""In pixels: how much the distance along an even band varies just because its outline is made of steps."""
_LARGEST_BOX = 2**24
"""In pixels. An object with a larger box is left whole."""


def split_round(runs: Runs, spacing: Sequence[float]) -> tuple[Runs, np.ndarray]:
    """Split numbered objects. Returns the runs of the new numbers, and the old number for each new one."""
    order, firsts = runs.grouped()
    wholes = list(range(len(firsts) - 1))
    starts, values = [], []
    for number, (first, last) in enumerate(pairwise(firsts[1:]), 1):
        own = order[first:last]
        ends = np.unravel_index(np.concatenate([runs.starts[own], runs.starts[own + 1] - 1]), runs.grid)
        box = Window(*np.min(ends, axis=1).tolist(), *(np.max(ends, axis=1) + 1).tolist()).grown(1)
        if np.prod(box.shape) > _LARGEST_BOX:
            continue
        parts = _basins(runs.read(box) == number, np.divide(spacing, min(spacing)))
        if parts is not None:
            begins = (parts > 0) & (np.diff(parts, prepend=0) != 0)
            starts.append(np.ravel_multi_index(tuple((np.argwhere(begins) + box.start).T), runs.grid))
            values.append(parts[begins] + len(wholes) - 1)
            wholes += [number] * parts.max()
    # Where a part's run and an old run start together, the one that is listed first is kept.
    merged, kept = np.unique(np.concatenate([*starts, runs.starts]), return_index=True)
    return Runs(runs.grid, merged, np.concatenate([*values, runs.values])[kept[:-1]]), np.array(wholes)


def _basins(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray | None:
    """The parts of one object, numbered from 1, or None if it has only one."""
    from scipy import ndimage
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    distances = ndimage.distance_transform_edt(inside, spacing)
    peaks = (distances == ndimage.maximum_filter(distances, 3)) & (distances > _RIPPLE)
    if ndimage.label(peaks, around := np.ones([3] * inside.ndim))[1] < 2:
        return None
    # Lowered peaks spread over the necks that are too wide to cut, which leaves one plateau to each body.
    lowered = np.minimum(_WIDEST_NECK * distances, distances - _RIPPLE).clip(0)
    plateaus = local_maxima(reconstruction(lowered, distances)) & inside
    markers, count = ndimage.label(plateaus, around)
    return watershed(-distances, markers, connectivity=inside.ndim, mask=inside) if count > 1 else None
