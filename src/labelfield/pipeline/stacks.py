"""Bind a model to all that is in one file: an image, a volume, or a time series of either."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.errors import InputError
from labelfield.images.source import Stack
from labelfield.images.views import Loaded, with_bands
from labelfield.models.labelling import Labeller, Labelling, Model
from labelfield.pipeline.tiled import label_images

_MOST_LOADED_PIXELS = 1024**2
"""An image this small is read whole at every step, from finding its gain to drawing its overlay."""


class PreparedStack(NamedTuple):
    stack: Stack
    labellers: tuple[Labeller, ...]
    """One for each frame if the model labels volumes, or else for each slice."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the labels: the stack's own axes, then height and width."""
        return (*self.stack.shape, *self.stack.slices[0].grid)


def prepare_stack(
    model: Model, stem: str, stack: Stack, scores: Sequence[Stack] = (), cache: bool = False
) -> PreparedStack:
    """`scores` are those of each external model."""
    if stack.axes and model.labels_regions:
        raise InputError(f"{stack.name}: a model of boxes cannot label a stack")
    stack = stack._replace(slices=tuple(with_bands(image, model.bands) for image in stack.slices))
    if not stack.axes and math.prod(stack.slices[0].grid) <= _MOST_LOADED_PIXELS:
        stack = stack._replace(slices=(Loaded(stack.slices[0]),))
    sources = (one.frames if model.labels_volumes else one.slices for one in (stack, *scores))
    samples = [Sample(stem, image, external_scores=tuple(own)) for image, *own in zip(*sources, strict=True)]
    # The ends of a stack are often too dark to show its intensity scale.
    middle = model.prepare(samples[len(samples) // 2], cache)
    return PreparedStack(stack, (middle,) if len(samples) == 1 else tuple(map(middle.on, samples)))


def label_stack(prepared: PreparedStack, probabilities: bool = False) -> Labelling:
    """The labelling of all of a stack, in memory. Its objects are not yet joined from slice to slice."""
    whole = label_images(prepared.labellers, probabilities)

    def shaped(array: np.ndarray | None) -> np.ndarray | None:
        return None if array is None else array.reshape(prepared.shape + array.shape[whole.labels.ndim :])

    labels = whole.labels.reshape(prepared.shape)
    return Labelling(labels, shaped(whole.probabilities), shaped(whole.objects), whole.novelty)
