"""The paper's first-order classifiers: sparse logistic regression on Fisher vectors of SIFT (section 5)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.features.fisher import Vocabulary, fit_vocabulary
from labelfield.features.overview import overview
from labelfield.features.scaling import Scaling
from labelfield.features.sift import USUAL_SIFT, Patches, SiftSettings, dense_sift
from labelfield.images.source import ImageSource
from labelfield.learning.logistic import Logistic, fit_sparse_logistic
from labelfield.models.quadtree.first_order import choose_images
from labelfield.models.quadtree.loss import classes_present
from labelfield.regions.quadtree import Quadtree, holds
from labelfield.runtime.progress import track
from labelfield.runtime.records import stored_as
from labelfield.runtime.tasks import map_tasks

DIMENSIONS, GAUSSIANS = 48, 64
_PENALTY = 0.001
"""The weight of the L1 norm, times the square root of the number of examples."""
_AREA, _WIDEST = 384 * 288, 3
"""Images are described at this many pixels, and squeezed to at most this aspect ratio."""
_VOCABULARY_IMAGES, _VOCABULARY_PATCHES = 200, 40_000
_IMAGES, _BOXES, _PATCHES = 4000, 12_000, 12_000
"""The most examples that each classifier learns from."""


@stored_as("fisher_scorer")
@dataclass(frozen=True)
class FisherScorer:
    scaling: Scaling
    vocabulary: Vocabulary
    classifiers: tuple[Logistic, ...]
    sift: SiftSettings = USUAL_SIFT
    area: int = _AREA
    widest: float = _WIDEST
    names = ("image-level", "mid-level", "patch-level")

    def score(self, source: ImageSource, tree: Quadtree) -> np.ndarray:
        descriptors, patches = describe(source, self.scaling, self.sift, self.area, self.widest)
        assigned = self.vocabulary.assign(descriptors)
        vectors = self.vocabulary.encode_tree(assigned, tree.homes(patches, source.shape), tree.parents)
        return np.stack([classifier.probabilities(vectors) for classifier in self.classifiers], axis=1)


class _Examples(NamedTuple):
    vectors: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class FisherLearner:
    """Trains one classifier on whole images, one on boxes and one on single patches."""

    scaling: Scaling

    def fit(
        self, data: Dataset, tree: Quadtree, subsets: np.ndarray, rng: np.random.Generator
    ) -> Sequence[FisherScorer]:
        vocabulary = self._fit_vocabulary(data, rng)
        chosen = choose_images(data, _IMAGES, rng)
        quotas = _BOXES // len(chosen), min(_PATCHES // len(chosen), 200)

        def gather(job: tuple[int, np.random.Generator]) -> list[_Examples]:
            return self._examples(data.samples[job[0]], len(data.classes), vocabulary, quotas, job[1])

        jobs = list(zip(chosen, rng.spawn(len(chosen)), strict=True))
        kinds = list(zip(*map_tasks(gather, jobs, "Describing images"), strict=True))
        fitted = []
        for examples in track(kinds, "Training classifiers", len(kinds)):
            owners = np.repeat(chosen, [len(found.targets) for found in examples])
            vectors, targets = map(np.concatenate, zip(*examples, strict=True))
            penalty = _PENALTY / len(vectors) ** 0.5
            fitted.append(fit_sparse_logistic(vectors, targets, subsets[:, owners], penalty))
        return [FisherScorer(self.scaling, vocabulary, three) for three in zip(*fitted, strict=True)]

    def _fit_vocabulary(self, data: Dataset, rng: np.random.Generator) -> Vocabulary:
        chosen = choose_images(data, _VOCABULARY_IMAGES, rng)
        described = map_tasks(lambda index: describe(data.samples[index].image, self.scaling), list(chosen))
        quota = min(_VOCABULARY_PATCHES // len(chosen), 1000)
        sample = np.concatenate([rng.choice(found.descriptors, quota, replace=False) for found in described])
        return fit_vocabulary(sample, DIMENSIONS, GAUSSIANS, int(rng.integers(2**31)))

    def _examples(
        self,
        sample: Sample,
        class_count: int,
        vocabulary: Vocabulary,
        quotas: tuple[int, int],
        rng: np.random.Generator,
    ) -> list[_Examples]:
        """What one image teaches each of the three classifiers."""
        descriptors, patches = describe(sample.image, self.scaling)
        assigned = vocabulary.assign(descriptors)

        def encode(members: np.ndarray) -> np.ndarray:
            sets, indices = np.nonzero(members)
            return vocabulary.encode(vocabulary.statistics(assigned, indices, sets, len(members)))

        regions = Quadtree(depth=3).rectangles(sample.image.shape)
        present = classes_present(regions, sample.boxes, class_count)
        whole = _Examples(encode(np.ones((1, len(patches)), bool)), present[:1])

        # Boxes alone would never show the mid-level classifier a region without an object.
        empty = rng.permutation(regions[~present.any(axis=1)])[:1]
        boxes = [*sample.boxes, *((class_count, *region) for region in empty)]
        table = rng.permutation(np.reshape(boxes, (-1, 5)))[: quotas[0]]
        boxed = _Examples(encode(holds(table[:, None, 1:], patches)), table[:, :1] == np.arange(class_count))

        picked = rng.choice(len(patches), quotas[1], replace=False)
        inside = np.zeros((len(picked), class_count), bool)
        for box in sample.boxes:
            inside[:, box.label] |= holds(np.array(box[1:]), patches[picked])
        return [whole, boxed, _Examples(encode(picked[:, None] == np.arange(len(patches))), inside)]


def describe(
    source: ImageSource,
    scaling: Scaling,
    sift: SiftSettings = USUAL_SIFT,
    area: int = _AREA,
    widest: float = _WIDEST,
) -> Patches:
    """The image's SIFT descriptors, with their patches in the image's own pixels."""
    height, width, _ = source.shape
    aspect = np.clip(width / height, 1 / widest, widest)
    rows, columns = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
    grey = cv2.cvtColor(overview(source, (rows, columns), scaling.rgb), cv2.COLOR_RGB2GRAY)
    descriptors, patches = dense_sift(grey / np.float32(255), sift)
    return Patches(descriptors, patches * np.tile([width / columns, height / rows], 2))
