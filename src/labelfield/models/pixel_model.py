"""What all the models that learn from masks or strokes have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes, Reliability
from labelfield.features.scaling import Scaling
from labelfield.images.spacing import Spacing
from labelfield.models.labelling import Labeller
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.novelty import Novelty


@dataclass(frozen=True, kw_only=True)
class PixelModel(ABC):
    """A `Model` that gives each pixel a class."""

    classes: Classes
    scaling: Scaling
    tile_side: int
    """Larger images are labelled in tiles with cores of this side."""
    tile_margin: int
    min_object_sizes: tuple[int, ...] | None = None
    """For each class, the fewest pixels that make an object."""
    spacing: Spacing | None = None
    """The size of the pixels that it works on, if the training images stated one."""
    novelty: Novelty | None = None
    estimate: Estimate | None = None

    labels_regions = False

    @property
    def bands(self) -> int:
        return len(self.scaling.low)

    @property
    def reliability(self) -> Reliability | None:
        return self.estimate.reliability if self.estimate else None

    @abstractmethod
    def prepare(self, sample: Sample, cache: bool = False) -> Labeller: ...
