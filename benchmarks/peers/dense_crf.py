"""pydensecrf as a careful user runs it, with its settings tuned on a grid."""

from itertools import product
from typing import NamedTuple

import numpy as np
from pydensecrf.densecrf import DenseCRF2D

from benchmarks.harness.scores import pixel_scores
from benchmarks.peers.classifiers import rgb


class DenseCrf(NamedTuple):
    smooth_weight: float
    reach: float
    colour_range: float
    colour_weight: float

    def __call__(self, image: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        classes, height, width = probabilities.shape
        energies = -np.log(probabilities.astype(np.float32).clip(1e-5)).reshape(classes, -1)
        crf = DenseCRF2D(width, height, classes)
        crf.setUnaryEnergy(np.ascontiguousarray(energies))
        crf.addPairwiseGaussian(sxy=3, compat=self.smooth_weight)
        crf.addPairwiseBilateral(
            sxy=self.reach, srgb=self.colour_range, rgbim=rgb(np.atleast_3d(image)), compat=self.colour_weight
        )
        return np.argmax(crf.inference(5), axis=0).reshape(height, width)


def tune(images: list[np.ndarray], masks: list[np.ndarray], scores: list[np.ndarray]) -> DenseCrf:
    """The best of 37 settings, of which the first changes nothing."""
    grid = map(DenseCrf._make, [(0, 5, 5, 0), *product((0, 3), (5, 20, 80), (2, 5, 13), (3, 10))])
    return max(
        grid, key=lambda crf: round(pixel_scores(masks, map(crf, images, scores, strict=True))["mIoU"], 1)
    )
