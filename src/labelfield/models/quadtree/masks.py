"""One image's mask from its region labels: painted as they are, or as the superpixel CRF's top-down cue."""

from dataclasses import dataclass

import numpy as np

from labelfield.features.scaling import Scaling
from labelfield.images.scores import ScoreSource
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling
from labelfield.models.quadtree.hierarchy import Hierarchy


def leaf_classes(labels: np.ndarray, by_class: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
    """Narrow each group in `labels`, and "multiple", to its likeliest class. The background stays 0."""
    likeliest = 1 + np.where(hierarchy.covers[labels], by_class, -1).argmax(axis=-1)
    return np.where(labels > 0, likeliest, 0).astype(np.uint8)


def top_down_cue(
    leaves: np.ndarray, tagged: np.ndarray, image: ImageSource, elsewhere: float, untagged: float
) -> ImageSource:
    """A prior over the background and the classes. A box holds background too, so that is never ruled out."""
    named = leaves == np.arange(1 + len(tagged))[:, None, None]
    odds = np.where(named, 1, np.append(1, np.where(tagged, elsewhere, untagged))[:, None, None])
    planes = (odds / odds.sum(axis=0)).astype(np.float32)
    return ScoreSource(
        image.name, lambda window: planes[:, *window.slices], planes.shape, image.grid, len(planes)
    )


def stretch(grid: np.ndarray, shape: tuple[int, ...], window: Window | None) -> np.ndarray:
    """A window on a coarse `grid` that spans an image of this shape."""
    top, left, bottom, right = window or (0, 0, *shape[:2])
    rows = (2 * np.arange(top, bottom) + 1) * grid.shape[0] // (2 * shape[0])
    columns = (2 * np.arange(left, right) + 1) * grid.shape[1] // (2 * shape[1])
    return grid.take(rows, axis=0).take(columns, axis=1)


@dataclass(frozen=True, kw_only=True)
class PaintedRegions(Labeller):
    """Paints the finest level's regions as they are."""

    leaves: np.ndarray
    scaling: Scaling
    tile_side: int = 2048
    tile_margin: int = 0

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        source = self.sample.image
        labels = stretch(self.leaves, source.shape, window)
        soft = np.eye(len(self.classes), dtype=np.float32)[labels] if probabilities else None
        return Labelling(labels, soft).without(source.missing(source.read(window), window))

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.scaling.rgb(pixels)
