"""Label one image file and write all that is asked for it. This is the task that a batch maps."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from labelfield.errors import InputError
from labelfield.images.files import reading
from labelfield.images.listing import files_of
from labelfield.images.opening import open_stack
from labelfield.images.scores import open_stack_scores
from labelfield.images.source import ImageSource, Stack
from labelfield.images.spacing import Spacing
from labelfield.models.labelling import Model
from labelfield.outputs.digests import digest, digest_of
from labelfield.outputs.folder import CHECKPOINT, Entry, Staging
from labelfield.outputs.overlay import OverlaySource
from labelfield.outputs.palette import MaskCoding, class_colours
from labelfield.outputs.rasters import RASTER_SUFFIXES, raster_suffix, write_raster
from labelfield.outputs.request import Outputs
from labelfield.pipeline.object_outputs import ObjectWriter
from labelfield.pipeline.painting import PROBABILITIES, Painting, converted, paint
from labelfield.pipeline.stacks import PreparedStack, prepare_stack


class ImageJob(NamedTuple):
    """One image of a batch."""

    given: Path
    """The image's path as the user gave it. The other paths are absolute."""
    image: Path
    stem: str
    scores: tuple[Path, ...]
    key: str
    """A digest of the model, the options and the rest of the job, by which a later run finds its entry."""

    def content(self) -> str:
        """A digest of every file that the results depend on, wherever those files are."""
        with reading(self.image):
            return digest_of(*map(digest, (*files_of(self.image), *self.scores)))


@dataclass(frozen=True)
class ImageWriter:
    """What all the images of a run share. Its paths are absolute, for a worker may be anywhere."""

    model: Model
    outputs: Outputs
    axes: str | None
    spacing: Spacing | None
    staging: Path

    @cached_property
    def coding(self) -> MaskCoding:
        return MaskCoding.of(self.model.classes, self.outputs.original_values)

    def open(self, job: ImageJob) -> Stack:
        stack = open_stack(job.image, axes=self.axes, spacing=self.spacing)
        if stack.axes and self.outputs.polygons:
            raise InputError(f"{job.image}: a stack has no polygons")
        return stack

    def places(self, job: ImageJob, stack: Stack) -> dict[str, str]:
        suffixes = raster_suffix(stack, self.coding.values.dtype), raster_suffix(stack, bands=3)
        is_placed = stack.slices[0].georeference is not None
        return self.outputs.places(job.stem, *suffixes, is_placed, self.model.labels_regions)

    def possible_places(self, job: ImageJob) -> set[str]:
        """Wherever a job's files might go, which is known without opening the image."""
        places: set[str] = set()
        for suffix, is_placed in product(RASTER_SUFFIXES, (False, True)):
            by_kind = self.outputs.places(job.stem, suffix, suffix, is_placed, self.model.labels_regions)
            places.update(by_kind.values())
        return places

    def prepare(self, job: ImageJob) -> PreparedStack:
        stack = self.open(job)
        scores = [open_stack_scores(path, stack, len(self.model.classes)) for path in job.scores]
        return prepare_stack(self.model, job.stem, stack, scores)

    def write(self, job: ImageJob, prepared: PreparedStack) -> Entry:
        """Write an image's files to the staging folder."""
        if not self.staging.is_dir():
            raise InputError(f"{self.staging.parent}: a worker cannot see this folder; it must be shared")
        files = Staging(self.staging, self.places(job, prepared.stack))
        content = job.content()
        if (regions := prepared.labellers[0].regions) is not None:
            with files.writing("regions") as path:
                path.write_text(json.dumps(regions._asdict()), "utf-8")
        scratch = self.staging / digest_of(job.key, content)
        with files.writing("probabilities" if self.outputs.probabilities else "mask") as path:
            painting = paint(prepared, self.outputs, scratch)
            if self.outputs.probabilities:
                (scratch / CHECKPOINT).unlink(missing_ok=True)
                (scratch / PROBABILITIES).replace(path)
            objects = ObjectWriter(self.model, self.outputs, prepared, painting, files)
            areas, numbers = objects.write(
                scratch, self._path_from_polygons(job) if self.outputs.polygons else ""
            )
            self._write_rasters(prepared, painting, numbers, files)
        shutil.rmtree(scratch, ignore_errors=True)
        facts = {"areas": areas, "uncertainty": painting.mean_uncertainty, "novelty": painting.novelty}
        return Entry(job.key, files.digests(), facts, str(job.image.resolve()), content)

    def _write_rasters(
        self, prepared: PreparedStack, painting: Painting, numbers: Stack | None, files: Staging
    ) -> None:
        stack, coding = prepared.stack, self.coding

        def write(kind: str, slices: Sequence[ImageSource], *coding: Any) -> None:
            with files.writing(kind) as path:
                write_raster(path, stack, slices, *coding)

        labels = painting.labels
        masks = converted(labels, coding.values.take) if self.outputs.original_values else labels
        write("mask", masks.slices, coding.palette, coding.unlabelled)
        if painting.uncertainty is not None:
            write("uncertainty", painting.uncertainty.slices)
        if numbers is not None:
            write("objects", numbers.slices)
        if "probability_map" in files:
            bands_first = open_stack(files.path("probabilities"), axes=stack.axes + "CYX")
            write("probability_map", bands_first.slices)
        if "overlay" in files:
            to_rgb, colours = prepared.labellers[0].rgb, class_colours(self.model.classes)
            outlined = numbers.slices if numbers else [None] * len(stack.slices)
            layers = zip(stack.slices, labels.slices, outlined, strict=True)
            write("overlay", [OverlaySource(*layer, to_rgb, colours) for layer in layers])

    def _path_from_polygons(self, job: ImageJob) -> str:
        folder = self.staging.parent.resolve() / "polygons"
        image = job.image.parent.resolve() / job.image.name
        return Path(os.path.relpath(image, folder) if image.drive == folder.drive else image).as_posix()
