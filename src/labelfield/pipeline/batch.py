"""Label image files into a folder."""

import math
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from labelfield.errors import InputError, option
from labelfield.images.layout import parse_axes
from labelfield.images.scores import ScoreFolder
from labelfield.images.spacing import Spacing, SpacingLike
from labelfield.models.labelling import check_score_count
from labelfield.outputs.digests import digest_of
from labelfield.outputs.folder import Entry, OutputFolder
from labelfield.outputs.request import Outputs
from labelfield.outputs.summaries import class_list, ranking, unfamiliar, write_summaries
from labelfield.pipeline import planning
from labelfield.pipeline.image_outputs import ImageJob, ImageWriter
from labelfield.pipeline.planning import Failure, PathLike
from labelfield.pipeline.tiled import Tiling
from labelfield.runtime.progress import track
from labelfield.runtime.tasks import job_count, map_tasks

_MOST_TILES_IN_ONE_TASK = 16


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
    """If asked for: the images with their mean uncertainty, in the order in which to check them."""
    unfamiliar: dict[Path, float] = field(default_factory=dict)
    """The images that are unlike anything in training, with their novelty, which is over 1."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """What was in the given folders and was not taken for an image, and why."""


def label_files(
    model: Any,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    scores: PathLike | Iterable[PathLike] = (),
    outputs: Outputs | None = None,
    axes: str | None = None,
    spacing: SpacingLike | None = None,
    resume: bool = False,
) -> BatchReport:
    """Label images, and the images in folders, with a fitted estimator. Write the results to `output`.

    An image that cannot be labelled is noted in the report, and the rest go on. If a file that is not an
    earlier result for the same image would be overwritten, `InputError` is raised before anything is written.
    `scores` are folders of external models' scores. `spacing`, such as "0.25um" or "50x4x4nm", replaces
    what the files state. `resume` skips what the same model and options have already done.
    """
    model, outputs = model.model_ if hasattr(model, "fit") else model, outputs or Outputs()
    score_folders = [ScoreFolder(folder) for folder in _several(scores)]
    check_score_count(model.score_count, len(score_folders))
    axes = parse_axes(axes) if axes else None
    spacing = None if spacing is None else Spacing.parse(spacing)
    settings = digest_of(planning.fingerprint(model), outputs, axes, spacing)
    folder = OutputFolder(Path(output), class_list(model.classes, outputs))
    images, passed_over = planning.find_images(list(_several(inputs)), axes, folder)
    jobs, failures = planning.plan_jobs(images, score_folders, settings)
    folder.protect([*images, *(path for job in jobs for path in job.scores)])

    writer = ImageWriter(model, outputs, axes, spacing, folder.staging)
    earlier = planning.finished_entries(folder, jobs) if resume else {}
    waiting = [job for job in jobs if job not in earlier]
    planning.refuse_overwriting(folder, writer, waiting)
    with folder.writing(resume):
        entries = earlier | _label(folder, writer, waiting, failures)
        done = {job.given: entries[job] for job in jobs if job in entries}
        if done:
            write_summaries(folder, model.classes, outputs, done)
    return BatchReport(
        masks={image: folder.path / next(iter(entry.files)) for image, entry in done.items()},
        resumed=[job.given for job in earlier],
        failures=dict(failures),
        ranking=ranking(done) if outputs.rank else [],
        unfamiliar=unfamiliar(done),
        passed_over=passed_over,
    )


def _several(paths: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def _label(
    folder: OutputFolder, writer: ImageWriter, jobs: Sequence[ImageJob], failures: list[Failure]
) -> dict[ImageJob, Entry]:
    """Put the jobs' files in the folder, and add to `failures` those that have none."""
    summaries = writer.outputs.summaries()
    places = {*summaries, *(place for job in jobs for place in writer.possible_places(job))}
    # Results of other classes must all be replaced together, since they share one class list.
    all_or_none, entries = bool(folder.of_other_classes(places)), {}
    with closing(_run(writer, jobs)) as results:
        for job, result in results:
            if isinstance(result, Entry):
                entries[job] = result
                if not all_or_none:
                    folder.commit([result])
            # A cause that names no image, such as lost weights, would fail every image alike.
            elif all_or_none or (failures and result.message == failures[-1].message):
                raise InputError(result.message)
            else:
                failures.append(result)
    if all_or_none:
        folder.commit(list(entries.values()), summaries)
    return entries


def _run(writer: ImageWriter, jobs: Sequence[ImageJob]) -> Generator[tuple[ImageJob, Entry | Failure]]:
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
        result = _attempt(writer, math.inf, job)
        assert result is not None
        yield job, result


def _attempt(writer: ImageWriter, most_tiles: float, job: ImageJob) -> Entry | Failure | None:
    """None if the image has too many tiles to be one task."""
    try:
        prepared = writer.prepare(job)
        # A model of regions has done most of its work by now, and would do it again.
        if len(Tiling(prepared.labellers)) > most_tiles and not writer.model.labels_regions:
            return None
        return writer.write(job, prepared)
    except InputError as error:
        return Failure(job.given, str(error))
    except MemoryError:
        advice = f"lower {option('jobs')}, or save it as a tiled TIFF"
        return Failure(job.given, f"{job.image}: out of memory; {advice}")
