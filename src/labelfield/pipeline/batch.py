"""Label image files into a folder."""

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.errors import InputError
from labelfield.images.arrays import parse_axes
from labelfield.images.opening import list_images
from labelfield.images.scores import ScoreFolder
from labelfield.images.tiles import cut_tiles
from labelfield.models.labelling import Model, check_score_count
from labelfield.outputs.folder import Entry, OutputFolder, digest_of
from labelfield.outputs.names import distinct_stems
from labelfield.outputs.request import Outputs
from labelfield.outputs.summaries import check_class_list, write_class_list, write_summaries
from labelfield.pipeline.image_outputs import ImageWriter, Job
from labelfield.runtime.progress import notices, track
from labelfield.runtime.records import flatten
from labelfield.runtime.tasks import job_count, map_tasks

PathLike = str | os.PathLike[str]

_MOST_TILES_IN_ONE_TASK = 16
_LONGEST_STEM = 255 - len(".geojson")


@dataclass
class BatchReport:
    """What became of each image."""

    masks: dict[Path, Path] = field(default_factory=dict)
    """The mask of each image that has one now."""
    resumed: list[Path] = field(default_factory=list)
    """The images among those that an earlier run had finished."""
    failures: dict[Path, str] = field(default_factory=dict)
    """For each other image, a line that names the file and the cause."""
    ranking: list[tuple[Path, float]] = field(default_factory=list)
    """If asked for: the images with their mean uncertainty, the most uncertain first."""


def label_files(
    model: Any,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    scores: PathLike | Iterable[PathLike] = (),
    outputs: Outputs | None = None,
    axes: str | None = None,
    resume: bool = False,
) -> BatchReport:
    """Label images, and the images in folders, with a fitted estimator. Write the results to `output`.

    An image that cannot be labelled is noted in the report, and the rest go on. If a file that is not an
    earlier result would be overwritten, `InputError` is raised before anything is written. `scores` are
    folders of outside models' scores. `resume` skips what the same model and options have already done.
    """
    model, outputs = getattr(model, "model_", model), outputs or Outputs()
    images, score_folders = (
        list_images(_several(inputs)),
        [ScoreFolder(folder) for folder in _several(scores)],
    )
    check_score_count(model.score_count, len(score_folders))
    axes = parse_axes(axes) if axes else None
    settings = digest_of(_fingerprint(model), outputs, axes)
    report = BatchReport()
    jobs = list(_plan(images, score_folders, settings, report))
    protected = [*images, *(path for job in jobs for path in job.scores)]
    folder = OutputFolder(Path(output), digest_of(*(job.recipe for job in jobs)), protected)
    writer = ImageWriter(model, outputs, axes, folder.staging)

    earlier = map_tasks(folder.finished, [job.recipe for job in jobs]) if resume else [None] * len(jobs)
    entries = {job: entry for job, entry in zip(jobs, earlier, strict=True) if entry is not None}
    report.resumed = [job.given for job in entries]
    waiting = [job for job in jobs if job not in entries]
    _refuse_overwriting(folder, writer, waiting)
    check_class_list(folder, model.classes, outputs, {job.stem for job in jobs})

    with folder.writing(), closing(_run(writer, waiting)) as results:
        write_class_list(folder, model.classes, outputs)
        last_failure = None
        for job, result in results:
            if isinstance(result, Entry):
                folder.commit(result)
                entries[job] = result
            elif result == last_failure:  # A cause that names no image, such as lost weights, would fail all.
                raise InputError(result)
            else:
                report.failures[job.given] = last_failure = result
        done = {job.given: entries[job] for job in jobs if job in entries}
        report.ranking = write_summaries(folder, model.classes, outputs, done)
    report.masks = {image: folder.path / next(iter(entry.files)) for image, entry in done.items()}
    return report


def _several(paths: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _fingerprint(model: Model) -> str:
    arrays: dict[str, np.ndarray] = {}
    description = flatten(model, arrays, "model")
    return digest_of(description, *(hashlib.sha256(array.tobytes()).digest() for array in arrays.values()))


def _plan(
    images: list[Path], score_folders: list[ScoreFolder], settings: str, report: BatchReport
) -> Iterator[Job]:
    stems = distinct_stems(images)
    if renamed := [(image, stem) for image, stem in zip(images, stems, strict=True) if stem != image.stem]:
        notices.warning(
            "%d images share their names, so their outputs get longer ones: %s gives %s",
            len(renamed),
            *renamed[0],
        )
    for image, stem in zip(images, stems, strict=True):
        try:
            if len(os.fsencode(stem)) > _LONGEST_STEM:
                raise InputError(f"{image}: its outputs' names would be too long; shorten it")
            # Scores go by the longer name too, as one file cannot be right for two images.
            files = [image.absolute(), *(folder.find(stem).absolute() for folder in score_folders)]
            stamps = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
        except InputError as error:
            report.failures[image] = str(error)
        except OSError as error:
            report.failures[image] = f"{image}: cannot read the image: {error.strerror}"
        else:
            yield Job(image, files[0], stem, tuple(files[1:]), digest_of(settings, stem, stamps))


def _refuse_overwriting(folder: OutputFolder, writer: ImageWriter, jobs: Sequence[Job]) -> None:
    if not folder.path.is_dir():
        return
    found = [*filter(None, map_tasks(partial(_obstacle, folder, writer), jobs))]
    found += filter(None, map(folder.obstacle, writer.outputs.summaries()))
    if found:
        raise InputError(found[0] + (f" (and likewise {len(found) - 1} more)" if len(found) > 1 else ""))


def _obstacle(folder: OutputFolder, writer: ImageWriter, job: Job) -> str | None:
    """Names depend on what is in the image, which is opened only if one of the possible names is taken."""
    possible = {
        place
        for suffix, georeferenced in ((".png", False), (".tif", True))
        for place in writer.outputs.places(
            job.stem, suffix, georeferenced, writer.model.labels_regions
        ).values()
    }
    obstacles = {place: obstacle for place in possible if (obstacle := folder.obstacle(place))}
    try:
        places = writer.places(job, writer.open(job)).values() if obstacles else ()
    except InputError:
        return None  # The run itself reports a bad image.
    return next((obstacles[place] for place in places if place in obstacles), None)


def _run(writer: ImageWriter, jobs: Sequence[Job]) -> Generator[tuple[Job, Entry | str], None, None]:
    """Small images are labelled side by side. Large ones follow one by one, with their tiles side by side."""
    most_tiles = _MOST_TILES_IN_ONE_TASK if len(jobs) >= 2 * job_count() else 1
    large = []
    results = map_tasks(partial(_attempt, writer, most_tiles), jobs, "Labelling images", portable=True)
    for result, job in zip(results, jobs, strict=True):
        if result is None:
            large.append(job)
        else:
            yield job, result
    for job in track(large, "Labelling large images", len(large)) if large else ():
        result = _attempt(writer, None, job)
        assert result is not None
        yield job, result


def _attempt(writer: ImageWriter, most_tiles: int | None, job: Job) -> Entry | str | None:
    """An image's staged files, or why there are none, or None if it has more than `most_tiles` tiles."""
    try:
        stack = writer.open(job)
        labellers = writer.prepare(job, stack)
        # A model of regions has done most of its work by now, and would do it again.
        if most_tiles is not None and not writer.model.labels_regions:
            tiles = cut_tiles(stack.slices[0].grid, labellers[0].tile_side)
            if len(tiles) * len(labellers) > most_tiles:
                return None
        return writer.write(job, stack, labellers)
    except InputError as error:
        return str(error)
    except MemoryError:
        return f"{job.image}: out of memory; use fewer jobs, or save it as a tiled TIFF"
