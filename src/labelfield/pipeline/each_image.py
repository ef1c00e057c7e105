"""Apply a model to whatever `predict` was given: one image or a list, with or without external scores."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labelfield.errors import InputError
from labelfield.images.opening import open_stack
from labelfield.images.spacing import SpacingLike
from labelfield.models.labelling import Labeller, Model
from labelfield.pipeline.external_scores import are_folders, scores_for_stack
from labelfield.pipeline.stacks import PreparedStack, prepare_stack
from labelfield.runtime.tasks import map_tasks

_MOST_COLOUR_BANDS = 4


def for_each_stack[Result](
    task: Callable[[PreparedStack], Result],
    model: Model,
    images: Any,
    scores: Any = None,
    cache: bool = False,
    *,
    axes: str | None = None,
    spacing: SpacingLike | None = None,
) -> Result | list[Result]:
    """`task` of one image, volume or time series, or a list of the results for several.

    `axes` and `spacing` are those of `open_stack`, and apply to each.
    """
    is_batch = isinstance(images, list | tuple) or (axes is None and _holds_several(images, model.bands))
    if not is_batch:
        images, scores = [images], [scores]
    elif isinstance(scores, str | os.PathLike) and Path(scores).is_file():
        scores = [scores]
    elif scores is None or isinstance(scores, str | os.PathLike) or are_folders(scores):
        scores = [scores] * len(images)
    if len(scores) != len(images):
        raise InputError(f"there are {len(images)} images, but scores for {len(scores)}")

    def run(index: int) -> Result:
        stack = open_stack(images[index], f"image {index}", axes=axes, spacing=spacing)
        own_scores = scores_for_stack(scores[index], stack, len(model.classes))
        return task(prepare_stack(model, stack.name, stack, own_scores, cache))

    results = list(map_tasks(run, range(len(images)), "Labelling images" if len(images) > 1 else None))
    return results if is_batch else results[0]


def for_each_image[Result](
    task: Callable[[Labeller], Result], model: Model, images: Any, scores: Any, cache: bool = False
) -> Result | list[Result]:
    """`task` of one image's labeller, or a list of the results for several. The model must refuse stacks."""
    return for_each_stack(lambda prepared: task(prepared.labellers[0]), model, images, scores, cache)


def _holds_several(images: Any, bands: int) -> bool:
    """Whether an array with no named axes holds several images, as `fit` would take it."""
    ndim = getattr(images, "ndim", 0)
    return ndim == 4 or (ndim == 3 and bands == 1 and images.shape[2] > _MOST_COLOUR_BANDS)
