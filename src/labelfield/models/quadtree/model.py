"""A trained quadtree model, from an image to region labels, tags and a mask."""

from dataclasses import dataclass, replace

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.models.labelling import Labeller, Regions, check_score_count
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.quadtree.external_scores import LEAST_SIDE, POOLINGS
from labelfield.models.quadtree.field import QuadtreeField
from labelfield.models.quadtree.first_order import Scorer, score_regions
from labelfield.models.quadtree.masks import PaintedRegions, leaf_classes, top_down_cue
from labelfield.models.quadtree.weights import Training
from labelfield.runtime.records import stored_as


@stored_as("quadtree_model")
@dataclass(frozen=True)
class QuadtreeModel:
    classes: Classes
    """The classes of masks: the background, then those of the boxes."""
    scaling: Scaling
    scorers: tuple[Scorer, ...]
    score_count: int
    """How many external models' scores it takes."""
    field: QuadtreeField
    training: Training
    outliner: MixtureModel | None
    """Without one, a mask is the finest level's regions."""
    prior_odds: tuple[float, float] = (0.1, 0.002)
    """A class's odds against the background outside its regions, and in an image not tagged with it."""
    tag_threshold: float = 0.5
    pooling_side: int = LEAST_SIDE

    labels_regions, labels_volumes = True, False
    reliability = None

    @property
    def bands(self) -> int:
        return len(self.scaling.low)

    @property
    def classifier_names(self) -> tuple[str, ...]:
        own = (name for scorer in self.scorers for name in scorer.names)
        return (*own, *(f"scores {1 + n} {pooling}" for n in range(self.score_count) for pooling in POOLINGS))

    def probabilities(self, sample: Sample) -> np.ndarray:
        """(N, K, C) what each first-order classifier says of each region."""
        sample = replace(sample, image=self.scaling.in_training_units(sample.image))
        check_score_count(self.score_count, len(sample.external_scores))
        for found in sample.external_scores:
            if found.shape[2] != len(self.classes):
                raise InputError(
                    f"{found.name}: has {found.shape[2]} classes, not {', '.join(self.classes.names)}"
                )
        return score_regions(self.scorers, sample, self.field.tree, self.pooling_side)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        """(N,) one image's labels, as indices into the hierarchy."""
        return self.field.decode(self.field.evidence(probabilities[None]))[0]

    def prepare(self, sample: Sample, cache: bool = False) -> Labeller:
        """Label the image's regions. The labeller draws its mask from them."""
        tree, hierarchy = self.field.tree, self.field.hierarchy
        probabilities = self.probabilities(sample)
        labels, by_class = self.decode(probabilities), probabilities.mean(axis=1)
        levels = [grid.tolist() for grid in tree.grids(np.array(hierarchy.names)[labels])]

        leaves = leaf_classes(tree.grids(labels)[-1], tree.grids(by_class)[-1], hierarchy)
        # The loss lets one class speak for a region that holds several, so the labels alone may omit some.
        tagged = np.isin(1 + np.arange(hierarchy.class_count), [*labels, *leaves.flat]) | (
            by_class[0] > self.tag_threshold
        )
        tags = [self.classes.names[1 + index] for index in np.argsort(-by_class[0]) if tagged[index]]
        regions = Regions(levels, tags)
        if self.outliner is None:
            scaling = self.scaling.for_image(sample.image)
            return PaintedRegions(
                sample=sample, classes=self.classes, regions=regions, leaves=leaves, scaling=scaling
            )
        cue = top_down_cue(leaves, tagged, sample.image, *self.prior_odds)
        return replace(self.outliner.prepare(sample, cache, prior=cue), regions=regions)
