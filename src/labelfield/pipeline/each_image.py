"""Apply a model to whatever `predict` was given: one image or a list, with or without outside scores."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from labelfield.annotations.dataset import Sample
from labelfield.errors import InputError
from labelfield.images.opening import open_image, with_bands
from labelfield.models.labelling import Labeller, Model
from labelfield.pipeline.external_scores import are_folders, scores_for_image
from labelfield.runtime.tasks import map_tasks

Result = TypeVar("Result")


def for_each_image(
    task: Callable[[Labeller], Result], model: Model, images: Any, scores: Any, cache: bool = False
) -> Result | list[Result]:
    """`task` of one image's labeller, or a list of the results for several images."""
    is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
    if not is_batch:
        images, scores = [images], [scores]
    elif scores is None or isinstance(scores, str | os.PathLike) or are_folders(scores):
        scores = [scores] * len(images)
    if len(scores) != len(images):
        raise InputError(f"there are {len(images)} images, but scores for {len(scores)}")

    def run(index: int) -> Result:
        source = with_bands(open_image(images[index], f"image {index}"), model.bands)
        own_scores = scores_for_image(scores[index], source, len(model.classes))
        return task(model.prepare(Sample(source.name, source, external_scores=own_scores), cache))

    results = list(map_tasks(run, range(len(images)), "Labelling images" if len(images) > 1 else None))
    return results if is_batch else results[0]
