"""What a batch settles before it writes: which images, under which names, and what is already there."""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelfield.annotations.files.naming import labels_among
from labelfield.errors import InputError
from labelfield.images.listing import list_images
from labelfield.images.names import stem_of
from labelfield.images.scores import ScoreFolder
from labelfield.models.labelling import Model
from labelfield.outputs.digests import digest_of
from labelfield.outputs.folder import Entry, OutputFolder
from labelfield.outputs.names import distinct_stems
from labelfield.pipeline.image_outputs import ImageJob, ImageWriter
from labelfield.runtime.progress import notices
from labelfield.runtime.records import flatten
from labelfield.runtime.tasks import map_tasks

PathLike = str | os.PathLike[str]

_LONGEST_STEM = 255 - len(".ome.zarr")


class Failure(NamedTuple):
    """An image that cannot be labelled, and a line that names the file and the cause."""

    image: Path
    message: str


def find_images(
    inputs: Sequence[PathLike], axes: str | None, output: OutputFolder | None = None
) -> tuple[list[Path], dict[Path, str]]:
    """The images to label, and why each other thing in the given folders is not one."""
    passed_over: dict[Path, str] = {}
    images, named = list_images(inputs, axes, passed_over), set(map(Path, inputs))
    results = set(filter(output.has_result, images)) if output else set()
    reasons = dict.fromkeys(labels_among(images), "named as the mask of another image")
    if len(results) < len(images):
        reasons |= dict.fromkeys(results, "written by an earlier run")
    passed_over |= {path: reasons[path] for path in images if path in reasons and path not in named}
    return [path for path in images if path not in passed_over], passed_over


def fingerprint(model: Model) -> str:
    arrays: dict[str, np.ndarray] = {}
    description = flatten(model, arrays, "model")
    return digest_of(description, *(hashlib.sha256(array.tobytes()).digest() for array in arrays.values()))


def plan_jobs(
    images: Sequence[Path], score_folders: Sequence[ScoreFolder], settings: str
) -> tuple[list[ImageJob], list[Failure]]:
    """`settings` is a digest of the model and the options."""
    stems, jobs, failures = dict(zip(images, distinct_stems(images), strict=True)), [], []
    if renamed := [(image, stem) for image, stem in stems.items() if stem != stem_of(image)]:
        message = "%d images share their names, so their outputs get longer ones: %s gives %s"
        notices.warning(message, len(renamed), *renamed[0])
    for image, stem in stems.items():
        try:
            if len(os.fsencode(stem)) > _LONGEST_STEM:
                raise InputError(f"{image}: its outputs' names would be too long; shorten it")
            # Scores go by the longer name too, as one file cannot be right for two images.
            scores = tuple(folder.find(stem).absolute() for folder in score_folders)
        except InputError as error:
            failures.append(Failure(image, str(error)))
        else:
            key = digest_of(settings, stem, str(image.absolute()))
            jobs.append(ImageJob(image, image.absolute(), stem, scores, key))
    return jobs, failures


def finished_entries(folder: OutputFolder, jobs: Sequence[ImageJob]) -> dict[ImageJob, Entry]:
    """The jobs whose results are in the folder, made from files that still hold what they held then."""

    def finished(job: ImageJob) -> Entry | None:
        entry = folder.finished(job.key)
        try:
            return entry if entry and entry.content == job.content() else None
        except InputError:
            return None  # The run itself reports a bad image.

    return {job: entry for job, entry in zip(jobs, map_tasks(finished, jobs), strict=True) if entry}


def refuse_overwriting(folder: OutputFolder, writer: ImageWriter, jobs: Sequence[ImageJob]) -> None:
    """Raise `InputError` if any of the jobs' files would replace one that must be kept."""
    if not folder.path.is_dir():
        return
    found = [*filter(None, map_tasks(partial(_obstacle, folder, writer), jobs))]
    found += filter(None, map(folder.obstacle, writer.outputs.summaries()))
    if found:
        raise InputError(found[0] + (f" (and likewise {len(found) - 1} more)" if len(found) > 1 else ""))


def _obstacle(folder: OutputFolder, writer: ImageWriter, job: ImageJob) -> str | None:
    """The image is opened only if one of its possible places seems to be taken."""
    image = str(job.image.resolve())
    if not any(folder.obstacle(place, image) for place in writer.possible_places(job)):
        return None
    try:
        places, content = writer.places(job, writer.open(job)).values(), job.content()
    except InputError:
        return None  # The run itself reports a bad image.
    return next(filter(None, (folder.obstacle(place, image, content) for place in places)), None)
