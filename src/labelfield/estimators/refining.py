"""Clean up an external model's scores with no labels and no training."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.annotations.text import read_lines
from labelfield.classes import MAX_CLASSES, Classes
from labelfield.errors import InputError
from labelfield.images.opening import ImageLike, open_stack
from labelfield.images.scores import ScoreFolder, ScoreSource, open_stack_scores
from labelfield.images.source import DerivedSource
from labelfield.models.mixture.refiner import Refiner
from labelfield.outputs.names import distinct_stems
from labelfield.pipeline.external_scores import scores_for_stack
from labelfield.pipeline.planning import find_images
from labelfield.pipeline.stacks import label_stack, prepare_stack


def refine(
    image: ImageLike,
    scores: Any,
    *,
    class_count: int | None = None,
    probabilities: bool = False,
    axes: str | None = None,
) -> np.ndarray:
    """Labels (height x width) that follow the image, or their probabilities (height x width x classes).

    `scores` are probabilities or logits, channels first or last, at any resolution, or a hard mask; a list
    holds several models' scores. `class_count` settles a layout that would be ambiguous.

    A stack is refined slice by slice. Its own axes, which `axes` names, lead in its scores and the result.
    """
    if class_count is not None and not 2 <= class_count <= MAX_CLASSES:
        raise InputError(f"class_count: expected 2 to {MAX_CLASSES}, got {class_count}")
    stack = open_stack(image, axes=axes)
    external_scores = scores_for_stack(scores, stack, class_count)
    counts = {found.slices[0].bands for found in external_scores}
    if not counts:
        raise InputError("refine needs some scores")
    if len(counts) > 1:
        raise InputError("the scores differ in their numbers of classes; for hard masks, give class_count")
    refiner = Refiner(_numbered(*counts), stack.slices[0].bands, len(external_scores))
    labelling = label_stack(prepare_stack(refiner, stack.name, stack, external_scores), probabilities)
    return labelling.labels if labelling.probabilities is None else labelling.probabilities


def refiner_for_files(
    images: Sequence[str | os.PathLike[str]],
    folders: Sequence[Path],
    names: Path | None = None,
    axes: str | None = None,
) -> Refiner:
    """The refiner for the scores in `folders`. Its classes are the lines of `names`, or of a classes.txt."""
    folder = folders[0]
    (paths, _), scores = find_images(images, axes), ScoreFolder(folder)
    # `predict --probabilities` keeps its class list one folder up.
    places = (folder, folder.parent) if folder.name == "probabilities" else (folder,)
    names = names or next(
        (place / "classes.txt" for place in places if (place / "classes.txt").is_file()), None
    )
    count, bands, failure = 0, 3, None
    for path, stem in zip(paths, distinct_stems(paths), strict=True):
        try:
            stack = open_stack(path, axes=axes)
            bands = stack.slices[0].bands
            if names is not None:
                return Refiner(Classes(tuple(read_lines(names))), bands, len(folders))
            found = open_stack_scores(scores.find(stem), stack).slices[0]
        except InputError as error:  # The batch will report this file, and go on with the rest.
            failure = failure or error
            continue
        count = max(count, found.bands)
        whole = found.base if isinstance(found, DerivedSource) else found
        # Any one hard mask may lack the last classes.
        if isinstance(whole, ScoreSource) and whole.kind in ("probabilities", "logits"):
            break
    if failure and not count:
        raise failure
    return Refiner(_numbered(count), bands, len(folders))


def _numbered(count: int) -> Classes:
    return Classes(tuple(map(str, range(count))))
