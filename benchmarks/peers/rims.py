"""The usual way to separate touching objects: learn background, inside and rim, then grow the insides.

With a forest this is how ilastik's users do it, and with a U-Net it is that of Caicedo et al. (2019).
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from benchmarks.harness.method import Method
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import DataSet
from benchmarks.harness.strokes import write_masks


class RimsAndWatershed(Method):
    """Objects under a quarter of the training objects' fifth percentile of area are dropped."""

    def __init__(self, data: DataSet, peer: Callable[..., Method], **options: int) -> None:
        super().__init__(data)
        folder = scratch_folder()
        (folder / "train").symlink_to((data.folder / "train").resolve())
        (folder / "classes.txt").write_text("background\ninside\nrim\n")
        self.peer = peer(DataSet(folder), **options)

    def train(self, labels: Path) -> None:
        numbered = self.data.labelled(labels)
        areas = np.concatenate([np.unique(ids, return_counts=True)[1][1:] for _, ids in numbered])
        self.least_area = np.percentile(areas, 5) / 4
        side = 2 * max(1, round(np.median(areas) ** 0.5 / 12)) + 1
        masks = {
            image: (ids > 0) * (1 + (ndimage.grey_dilation(ids, side) != ndimage.grey_erosion(ids, side)))
            for image, ids in numbered
        }
        self.peer.train(write_masks(masks, scratch_folder()))

    def probabilities(self, image: Path) -> np.ndarray:
        return self.peer.probabilities(image)

    def objects(self, images: list[Path]) -> list[np.ndarray]:
        return [self._separate(self.probabilities(image)) for image in images]

    def _separate(self, probabilities: np.ndarray) -> np.ndarray:
        rounded = probabilities.astype(np.float16).astype(np.float32)  # As when they are saved to disk.
        background, inside, _ = ndimage.gaussian_filter(rounded, (0, 0.7, 0.7))
        seeds = _without_small(ndimage.label(inside > 0.5)[0], self.least_area / 2)
        return _without_small(watershed(-inside, seeds, mask=background < 0.5), self.least_area)


def _without_small(ids: np.ndarray, least_area: float) -> np.ndarray:
    return np.where(np.bincount(ids.ravel())[ids] < least_area, 0, ids)
