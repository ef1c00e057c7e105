"""Label one image file and write all that is asked for it. This is the task that a batch maps."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.classes import UNLABELLED
from labelfield.errors import InputError
from labelfield.images.opening import open_stack, with_bands
from labelfield.images.scores import open_scores
from labelfield.images.source import ImageSource, Stack
from labelfield.images.views import Converted
from labelfield.models.labelling import Labeller, Model
from labelfield.outputs.canvas import Canvas, NpyFile
from labelfield.outputs.folder import Entry, Staging
from labelfield.outputs.objects import find_objects
from labelfield.outputs.overlay import OverlaySource
from labelfield.outputs.palette import MaskCoding, class_colours
from labelfield.outputs.png import write_png
from labelfield.outputs.polygons import write_coco_part, write_geojson, write_labelme
from labelfield.outputs.request import Outputs
from labelfield.outputs.tables import Cell, area_rows
from labelfield.pipeline.tiled import label_parts

_MAX_PNG_PIXELS = 80_000_000
"""Larger results are tiled TIFFs, which are written and viewed without being held whole."""


class Job(NamedTuple):
    given: Path
    """The image's path as the user gave it. The other paths are absolute."""
    image: Path
    stem: str
    scores: tuple[Path, ...]
    recipe: str


class _Painted(NamedTuple):
    labels: tuple[ImageSource, ...]
    uncertainty: tuple[ImageSource, ...]
    mean_uncertainty: float


@dataclass(frozen=True)
class ImageWriter:
    """What all the images of a run share. Its paths are absolute, for a worker may be anywhere."""

    model: Model
    outputs: Outputs
    axes: str | None
    staging: Path

    @property
    def coding(self) -> MaskCoding:
        return MaskCoding.of(self.model.classes, self.outputs.original_values)

    def open(self, job: Job) -> Stack:
        stack = open_stack(job.image, axes=self.axes)
        if stack.axes and (job.scores or self.outputs.polygons or self.model.labels_regions):
            raise InputError(f"{job.image}: a stack cannot be used with scores, polygons or a model of boxes")
        return stack._replace(slices=tuple(with_bands(image, self.model.bands) for image in stack.slices))

    def places(self, job: Job, stack: Stack) -> dict[str, str]:
        first = stack.slices[0]
        is_placed, is_large = (
            first.georeference is not None,
            first.shape[0] * first.shape[1] > _MAX_PNG_PIXELS,
        )
        needs_tiff = is_placed or is_large or stack.axes or self.coding.values.dtype == np.int32
        return self.outputs.places(
            job.stem, ".tif" if needs_tiff else ".png", is_placed, self.model.labels_regions
        )

    def write(self, job: Job, stack: Stack, labellers: Sequence[Labeller]) -> Entry:
        """Write an image's files to the staging folder."""
        if not self.staging.is_dir():
            raise InputError(f"{self.staging.parent}: a worker cannot see this folder; it must be shared")
        staging = Staging(self.staging, job.recipe)
        files = {kind: staging.file(place) for kind, place in self.places(job, stack).items()}
        middle = labellers[len(labellers) // 2]
        if middle.regions is not None:
            files["regions"].write_text(json.dumps(middle.regions._asdict()), "utf-8")
        scratch = [staging.scratch(f"{job.stem}/{name}.npy") for name in ("labels", "uncertainty")]
        try:
            painted = self._paint(labellers, stack, files, scratch)
            self._write_rasters(middle, stack, painted, files)
            areas = self._write_objects(job, middle.sample.image, painted.labels, files)
        finally:
            for path in scratch:
                path.unlink(missing_ok=True)
        return staging.entry(areas=areas, uncertainty=painted.mean_uncertainty)

    def prepare(self, job: Job, stack: Stack) -> list[Labeller]:
        """A labeller for each slice. The ends of a stack are often too dark to show its intensity scale."""
        image = stack.slices[len(stack.slices) // 2]
        scores = tuple(open_scores(path, image, len(self.model.classes)) for path in job.scores)
        middle = self.model.prepare(Sample(job.stem, image, external_scores=scores))
        return [middle.on(replace(middle.sample, image=one)) for one in stack.slices]

    def _paint(
        self, labellers: Sequence[Labeller], stack: Stack, files: dict[str, Path], scratch: list[Path]
    ) -> _Painted:
        height, width, _ = stack.slices[0].shape
        count, wanted = len(self.model.classes), self.outputs
        labels = Canvas(scratch[0], (len(stack.slices), height, width))
        doubts = Canvas(scratch[1], (len(stack.slices) if wanted.uncertainty else 0, height, width))
        if wanted.probabilities:
            shares = NpyFile(files["probabilities"], (*stack.shape, count, height, width), np.float32)
        is_soft = wanted.probabilities or wanted.uncertainty or wanted.rank
        total_doubt, labelled = 0.0, 0
        for index, window, part in label_parts(labellers, is_soft):
            labels.paste(index, window, part.labels)
            if wanted.probabilities:
                assert part.probabilities is not None
                shares.paste(index * count, window, np.moveaxis(part.probabilities, 2, 0))
            if wanted.uncertainty or wanted.rank:
                doubt = part.uncertainty()
                total_doubt += float(doubt.sum(dtype=np.float64))
                labelled += int(np.count_nonzero(part.labels != UNLABELLED))
            if wanted.uncertainty:
                doubts.paste(index, window, np.rint(255 * doubt).astype(np.uint8))
        return _Painted(labels.slices(), doubts.slices(), total_doubt / max(labelled, 1))

    def _write_rasters(
        self, labeller: Labeller, stack: Stack, painted: _Painted, files: dict[str, Path]
    ) -> None:
        coding, masks = self.coding, painted.labels
        if self.outputs.original_values:
            masks = tuple(Converted(labels, coding.values.take) for labels in masks)
        _write_raster(files["mask"], stack, masks, coding.palette, coding.unlabelled)
        if "uncertainty" in files:
            _write_raster(files["uncertainty"], stack, painted.uncertainty)
        if "overlay" in files:
            over = partial(OverlaySource, to_rgb=labeller.rgb, colours=class_colours(self.model.classes))
            pairs = zip(stack.slices, painted.labels, strict=True)
            _write_raster(
                files["overlay"], stack, tuple(over(image, labels=labels) for image, labels in pairs)
            )

    def _write_objects(
        self, job: Job, image: ImageSource, slices: Sequence[ImageSource], files: dict[str, Path]
    ) -> list[list[Cell]]:
        """Write polygons, and return the rows for the table of areas."""
        if not (self.outputs.areas or self.outputs.polygons):
            return []
        classes, rows = self.model.classes, []
        for number, objects in enumerate(map(find_objects, slices), 1):
            if self.outputs.areas:
                rows += [[number, *row] for row in area_rows(objects, classes, image.spacing)]
            if "labelme" in files:
                write_labelme(files["labelme"], objects, classes, image, self._path_from_polygons(job))
            if "coco" in files:
                write_coco_part(files["coco"], objects, image, self._path_from_polygons(job))
            if "geojson" in files:
                write_geojson(files["geojson"], objects, classes, image)
        return rows

    def _path_from_polygons(self, job: Job) -> str:
        folder, image = (
            self.staging.parent.resolve() / "polygons",
            job.image.parent.resolve() / job.image.name,
        )
        return Path(os.path.relpath(image, folder) if image.drive == folder.drive else image).as_posix()


def _write_raster(
    path: Path,
    stack: Stack,
    slices: tuple[ImageSource, ...],
    colours: np.ndarray | None = None,
    nodata: int | None = None,
) -> None:
    if path.suffix == ".png":
        write_png(path, slices[0].read(), colours)
    else:
        from labelfield.outputs.tiff import write_tiff

        write_tiff(path, stack._replace(slices=slices), stack.slices[0], colours, nodata)
