"""Apply a model to whatever `predict` was given: one image or a list, with or without outside scores."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from labelfield.errors import InputError
from labelfield.images.opening import open_image, with_bands
from labelfield.images.source import ImageSource
from labelfield.pipeline.external_scores import are_folders, scores_for_image
from labelfield.runtime.tasks import map_tasks

Result = TypeVar("Result")


def for_each_image(
    task: Callable[[ImageSource, Sequence[ImageSource]], Result], model: Any, images: Any, scores: Any
) -> Result | list[Result]:
    """`task(image, its scores)` for one image, or a list of the results for several."""
    is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
    if not is_batch:
        images, scores = [images], [scores]
    elif scores is None or isinstance(scores, str | os.PathLike) or are_folders(scores):
        scores = [scores] * len(images)
    if len(scores) != len(images):
        raise InputError(f"there are {len(images)} images, but scores for {len(scores)}")

    def run(index: int) -> Result:
        source = with_bands(open_image(images[index], f"image {index}"), model.bands)
        return task(source, scores_for_image(scores[index], source, len(model.classes)))

    results = list(map_tasks(run, range(len(images)), "Labelling images" if len(images) > 1 else None))
    return results if is_batch else results[0]
