"""Clean up an external model's scores with no labels and no training."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.annotations.text import read_lines
from labelfield.classes import MAX_CLASSES, Classes
from labelfield.errors import InputError
from labelfield.images.opening import ImageLike, list_images, open_image, open_stack
from labelfield.images.scores import ScoreFolder, ScoreSource, open_scores
from labelfield.models.mixture.refiner import Refiner
from labelfield.outputs.names import distinct_stems
from labelfield.pipeline.external_scores import scores_for_image
from labelfield.pipeline.tiled import label_image


def refine(
    image: ImageLike, scores: Any, *, class_count: int | None = None, probabilities: bool = False
) -> np.ndarray:
    """Labels (height x width) that follow the image, or their probabilities (height x width x classes).

    `scores` are probabilities or logits, channels first or last, at any resolution, or a hard mask; a list
    holds several models' scores. `class_count` settles a layout that would be ambiguous.
    """
    if class_count is not None and not 2 <= class_count <= MAX_CLASSES:
        raise InputError(f"class_count: expected 2 to {MAX_CLASSES}, got {class_count}")
    source = open_image(image)
    external_scores = scores_for_image(scores, source, class_count)
    if not external_scores:
        raise InputError("refine needs some scores")
    if len({found.shape[2] for found in external_scores}) > 1:
        raise InputError("the scores differ in their numbers of classes; for hard masks, give class_count")
    refiner = Refiner(_numbered(external_scores[0].shape[2]), source.shape[2], len(external_scores))
    labelling = label_image(
        refiner.prepare(Sample(source.name, source, external_scores=external_scores)), probabilities
    )
    return labelling.labels if labelling.probabilities is None else labelling.probabilities


def refiner_for_files(
    images: Sequence[str | os.PathLike[str]],
    folders: Sequence[Path],
    names: Path | None = None,
    axes: str | None = None,
) -> Refiner:
    """The refiner for the scores in `folders`. Its classes are the lines of `names`, or of a classes.txt."""
    folder = folders[0]
    paths, scores = list_images(images), ScoreFolder(folder)
    # `predict --probabilities` keeps its class list one folder up.
    places = (folder, folder.parent) if folder.name == "probabilities" else (folder,)
    names = names or next(
        (place / "classes.txt" for place in places if (place / "classes.txt").is_file()), None
    )
    count, bands, failure = 0, 3, None
    for path, stem in zip(paths, distinct_stems(paths), strict=True):
        try:
            source = open_stack(path, axes=axes).slices[0]
            bands = source.shape[2]
            if names is not None:
                return Refiner(Classes(tuple(read_lines(names))), bands, len(folders))
            found: ScoreSource = open_scores(scores.find(stem), source)
        except InputError as error:  # The batch will report this file, and go on with the rest.
            failure = failure or error
            continue
        count = max(count, found.shape[2])
        if found.kind in ("probabilities", "logits"):  # Any one hard mask may lack the last classes.
            break
    if failure and not count:
        raise failure
    return Refiner(_numbered(count), bands, len(folders))


def _numbered(count: int) -> Classes:
    return Classes(tuple(map(str, range(count))))
