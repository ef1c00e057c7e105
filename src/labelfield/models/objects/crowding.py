"""Crowd a labelled image with copies of its own objects (after Ghiasi et al., 2021).

A few labelled images may show hardly any objects that touch, and those are the ones to learn from.
"""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from labelfield.classes import UNLABELLED
from labelfield.models.mixture.decoder.network import at_zoom

_TRIES, _MOST_COPIES = 1500, 200
_LOG_SCALES, _DISTANCES = (-0.5, 0.15), (0.75, 1.05)
"""A copy's size over its original's; and its distance from a neighbour over the sum of their radii."""
_MOST_HIDDEN = 0.15
"""The share of a copy that may lie under other objects."""
_SEAM, _SEAM_BLUR = 3, 1.0


class LabelledImage(NamedTuple):
    pixels: np.ndarray
    """(H, W, bands) float32."""
    mask: np.ndarray
    objects: np.ndarray


class _Cutout(NamedTuple):
    pixels: np.ndarray
    inside: np.ndarray
    label: int


def crowded(image: LabelledImage, is_whole: np.ndarray, rng: np.random.Generator) -> LabelledImage:
    """A new image, where copies of the whole objects lie against other objects, under new numbers."""
    boxes = {number: box for number, box in enumerate(scipy.ndimage.find_objects(image.objects), 1) if box}
    scale, cutouts, discs = np.exp(rng.uniform(*_LOG_SCALES)), [], []
    for number, box in boxes.items():
        start, stop = np.array([(side.start, side.stop) for side in box]).T
        discs.append(((start + stop) / 2, np.mean(stop - start) / 2))
        if is_whole[number] and start.min() >= _SEAM and np.min(image.mask.shape - stop) >= _SEAM:
            cutouts.append(
                _cut_out(image, number, tuple(map(slice, start - _SEAM, stop + _SEAM, strict=True)), scale)
            )
    cutouts = [one for one in cutouts if one.label != UNLABELLED and one.inside.any()]

    crowd, copies = LabelledImage(*map(np.copy, image)), 0
    for _ in range(_TRIES if cutouts else 0):
        pixels, inside, label = cutouts[rng.integers(len(cutouts))]
        turns, angle = int(rng.integers(4)), rng.uniform(0, 2 * np.pi)
        copy = _Cutout(np.rot90(pixels, turns), np.rot90(inside, turns), label)
        (centre, reach), radius = discs[rng.integers(len(discs))], np.mean(inside.shape) / 2 - _SEAM * scale
        centre = centre + (reach + radius) * rng.uniform(*_DISTANCES) * np.array(
            [np.sin(angle), np.cos(angle)]
        )
        if _paste(crowd, copy, centre, len(is_whole) + copies):
            discs.append((centre, radius))
            if (copies := copies + 1) == _MOST_COPIES:
                break
    return crowd


def _cut_out(image: LabelledImage, number: int, box: tuple[slice, ...], scale: float) -> _Cutout:
    inside = image.objects[box] == number
    scaled = at_zoom(np.dstack([image.pixels[box], inside]), scale)
    return _Cutout(scaled[..., :-1], scaled[..., -1] > 0.5, image.mask[box][inside].min())


def _paste(image: LabelledImage, copy: _Cutout, centre: np.ndarray, number: int) -> bool:
    """Put a copy under the image's objects, if there is room."""
    corner = np.rint(centre - np.divide(copy.inside.shape, 2)).astype(int)
    box = tuple(map(slice, corner, corner + copy.inside.shape, strict=True))
    free = image.objects[box] == 0
    if corner.min() < 0 or free.shape != copy.inside.shape or free[copy.inside].mean() < 1 - _MOST_HIDDEN:
        return False
    opacity = np.minimum(2 * cv2.GaussianBlur(copy.inside.astype(np.float32), (0, 0), _SEAM_BLUR), 1) * free
    image.pixels[box] += opacity[..., None] * (copy.pixels - image.pixels[box])
    image.objects[box][copy.inside & free], image.mask[box][copy.inside & free] = number, copy.label
    return True
