"""What a benchmark asks of labelfield and of each peer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.harness.sets import DataSet


class Method(ABC):
    """A way to label one data set. Making it loads any weights, so that no benchmark times that."""

    estimate = np.nan
    """The mean IoU in percent that the last training expected, if it said."""

    def __init__(self, data: DataSet) -> None:
        self.data = data

    @abstractmethod
    def train(self, labels: Path) -> None:
        """Learn afresh from a folder of masks, for all of the training images or some."""

    @abstractmethod
    def probabilities(self, image: Path) -> np.ndarray:
        """The probability of each of the set's classes, which are the first axis."""

    def label(self, images: list[Path]) -> Iterable[np.ndarray]:
        """All the labelling is done before this returns."""
        return [self.probabilities(image).argmax(axis=0).astype(np.uint8) for image in images]

    def label_mosaic(self, mosaic: Path, output: Path) -> float:
        """Write a GeoTIFF's labels and a classes.txt to `output`. Gives the peak memory in MB, or NaN."""
        raise SystemExit("only labelfield and unet label a mosaic")

    def keep_features(self) -> None:  # noqa: B027
        """Prepare to see the same images many times, if that helps."""
