"""What training finds out about the images and their labels before it chooses a model."""

from typing import NamedTuple, Self

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.images.spacing import Spacing
from labelfield.models.mixture.statistics import LabelStatistics, count_labels_by_tile
from labelfield.models.rescaling import at_one_scale
from labelfield.outputs.specks import min_object_sizes

TILE_SIDE = 1024
"""The labels are first counted in tiles of this side, before an extractor has chosen its own."""
_MEASURED_PATCHES = 64


class Survey(NamedTuple):
    dataset: Dataset
    """With every image at one pixel size."""
    spacing: Spacing | None
    statistics: LabelStatistics
    scaling: Scaling

    @classmethod
    def of(cls, dataset: Dataset, rgb_bands: tuple[int, ...] | None) -> Self:
        dataset, spacing = at_one_scale(dataset)
        statistics = count_labels_by_tile(dataset, TILE_SIDE)
        # Objects may fill their images, as grains do.
        if np.count_nonzero(areas := statistics.counts.sum(axis=0)) < 2 and dataset.kind != "objects":
            raise InputError(
                f"only the class {dataset.classes.names[areas.argmax()]!r} is labelled; label at least two"
            )
        images = [sample.image for sample in dataset.samples]
        return cls(dataset, spacing, statistics, Scaling.fit(images, rgb_bands, statistics.labelled_pixels()))

    def min_object_sizes(self) -> tuple[int, ...]:
        patches = self.statistics.covering(_MEASURED_PATCHES)
        masks = (patch.sample.read_mask(patch.tile.core) for patch in patches)
        return min_object_sizes(masks, len(self.dataset.classes))
