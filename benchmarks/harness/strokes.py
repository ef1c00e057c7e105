"""Sparse labels that a program derives from full masks: ideal scribbles, hurried dabs, and corrections."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.draw import disk
from skimage.morphology import skeletonize

from benchmarks.harness.sets import UNLABELLED, DataSet, stem, write_mask

Masks = dict[Path, np.ndarray]
"""A mask for each of some images."""

RADIUS = 4
_DABBED_IMAGES, _DABS_A_CLASS, _LEAST_SHOWN_PIXELS = 3, 8, 50


def scribble(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Strokes along the middle of every class's regions: 1 to 5% of the pixels."""
    strokes, reach = np.full_like(mask, UNLABELLED), max(mask.shape) // 6 // 2
    for label in np.setdiff1d(mask, [UNLABELLED]):
        region = mask == label
        spine = skeletonize(ndimage.binary_opening(region, iterations=2))
        spine = spine if spine.any() else skeletonize(region)
        points = np.argwhere(spine)
        for y, x in points[rng.choice(len(points), min(4, len(points)), replace=False)]:
            stroke = np.zeros_like(spine)
            window = np.s_[max(0, y - reach) : y + reach, max(0, x - reach) : x + reach]
            stroke[window] = spine[window]
            strokes[ndimage.binary_dilation(stroke) & region] = label
    return strokes


def dabs(data: DataSet, seed: int, radius: int = RADIUS) -> Masks:
    """Eight dabs a class, well inside it, on the three training images that show most classes."""
    rng, truths = np.random.default_rng(seed), _most_varied(dict(data.labelled(data.training_masks)))
    painted = {image: np.full_like(truth, UNLABELLED) for image, truth in truths.items()}
    for label in np.setdiff1d(np.concatenate([truth.ravel() for truth in truths.values()]), [UNLABELLED]):
        depths = {image: ndimage.distance_transform_edt(truth == label) for image, truth in truths.items()}
        least = min(radius + 2, np.median(np.concatenate([depth[depth > 0] for depth in depths.values()])))
        places = [(image, np.argwhere(depth >= least)) for image, depth in depths.items()]
        places = [(image, centres) for image, centres in places if len(centres)]
        for number in range(_DABS_A_CLASS):
            image, centres = places[number % len(places)]
            centre = centres[rng.integers(len(centres))]
            _dab(painted[image], centre, radius, label, depths[image] >= min(least, 2))
    return painted


def correct(painted: Masks, truths: Masks, predictions: Masks) -> None:
    """Add one dab, at the deepest point of the largest error.

    An error is a connected piece of one true class that is wrongly labelled and not yet painted.
    """
    errors = [
        (image, label, _largest_piece(wrong & (truth == label)))
        for image, truth in truths.items()
        for wrong in [(predictions[image] != truth) & (painted[image] == UNLABELLED)]
        for label in np.setdiff1d(truth[wrong], [UNLABELLED])
    ]
    if errors:
        image, label, piece = max(errors, key=lambda error: error[2].sum())
        centre = ndimage.maximum_position(ndimage.distance_transform_edt(np.pad(piece, 1))[1:-1, 1:-1])
        depth = ndimage.distance_transform_edt(truths[image] == label)
        _dab(painted[image], centre, RADIUS, label, depth >= min(depth[centre], 2))


def write_masks(masks: Masks, folder: Path) -> Path:
    for image, mask in masks.items():
        write_mask(folder / f"{stem(image)}.png", mask)
    return folder


def _most_varied(masks: Masks) -> Masks:
    """Choose images in turn; a class counts a fifth as much for each chosen image that shows it already."""
    shows = {
        image: np.bincount(mask.ravel(), minlength=256) > _LEAST_SHOWN_PIXELS for image, mask in masks.items()
    }
    chosen, times_shown = {}, np.zeros(256)
    for _ in range(_DABBED_IMAGES):
        image = max(shows, key=lambda image: (shows[image] * 0.2**times_shown)[:UNLABELLED].sum())
        chosen[image] = masks[image]
        times_shown += shows.pop(image)
    return chosen


def _dab(mask: np.ndarray, centre: tuple[int, int], radius: int, label: int, allowed: np.ndarray) -> None:
    inside = disk(centre, radius + 0.5, shape=mask.shape)
    mask[inside] = np.where(allowed[inside], label, mask[inside])


def _largest_piece(pixels: np.ndarray) -> np.ndarray:
    pieces = ndimage.label(pixels)[0]
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
