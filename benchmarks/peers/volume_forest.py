"""Volumes as ilastik labels them: 3-D filters and a random forest. ilastik's own filters are faster."""

from pathlib import Path

import numpy as np
from skimage.feature import multiscale_basic_features

from benchmarks.harness.method import Method
from benchmarks.harness.sets import DataSet, read
from benchmarks.peers.classifiers import MAX_SAMPLES, class_planes, labelled_pixels, random_forest


class VolumeForest(Method):
    """`flat` filters each slice alone, which is ilastik's advice where slices lie far apart."""

    def __init__(self, data: DataSet, flat: bool = False) -> None:
        super().__init__(data)
        self.flat = flat

    def train(self, labels: Path) -> None:
        rng, labelled = np.random.default_rng(0), self.data.labelled(labels)
        rows, targets = [], []
        for image, mask in labelled:
            at = tuple(labelled_pixels(mask, MAX_SAMPLES // len(labelled), rng).T)
            rows.append(self._features(image)[at])
            targets.append(mask[at].astype(np.uint8))
        self.forest = random_forest().fit(np.concatenate(rows), np.concatenate(targets))

    def probabilities(self, image: Path) -> np.ndarray:
        return class_planes(self.forest, self._features(image), len(self.data.classes))

    def _features(self, image: Path) -> np.ndarray:
        volume = read(image).astype(np.float32)
        volume = (volume - volume.mean()) / volume.std()
        if self.flat:
            return np.stack([multiscale_basic_features(plane, sigma_min=1, sigma_max=16) for plane in volume])
        return multiscale_basic_features(volume, sigma_min=1, sigma_max=8)
