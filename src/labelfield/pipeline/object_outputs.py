"""Write what is made from one file's objects: their numbers, their table, their outlines and the areas."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelfield.images.source import ImageSource, Stack
from labelfield.models.labelling import Model
from labelfield.outputs.areas import area_rows
from labelfield.outputs.canvas import Canvas
from labelfield.outputs.folder import Staging
from labelfield.outputs.measurements import spacing_of
from labelfield.outputs.objects import Objects
from labelfield.outputs.outlines import Outlines
from labelfield.outputs.polygons import write_coco_part, write_labelme
from labelfield.outputs.request import Outputs
from labelfield.outputs.runs import bands_of_rows
from labelfield.outputs.summaries import is_unfamiliar
from labelfield.outputs.tables import Cell, open_csv, rows_of, write_rows
from labelfield.outputs.vector_layers import write_geojson, write_geopackage
from labelfield.pipeline.objects import Frame, frames_of, measure_frame, objects_in
from labelfield.pipeline.painting import Painting, converted
from labelfield.pipeline.stacks import PreparedStack

AreaRow = dict[str, Cell]


@dataclass(frozen=True)
class ObjectWriter:
    model: Model
    outputs: Outputs
    prepared: PreparedStack
    painting: Painting
    files: Staging

    def write(self, scratch: Path, image_path: str) -> tuple[list[AreaRow], Stack | None]:
        """Returns the rows for the table of areas, and the raster of the objects' numbers if it is wanted."""
        outputs, stack, first = self.outputs, self.prepared.stack, self.prepared.labellers[0]
        # A model that knows nothing of objects has its areas taken slice by slice, with every piece counted.
        by_slice = first.min_object_sizes is None and not (first.finds_objects or self.model.labels_volumes)
        rows = list(self._areas_of_slices()) if outputs.areas and by_slice else []
        if not (outputs.objects or outputs.polygons or (outputs.areas and not by_slice)):
            return rows, None
        shape, most = (len(stack.slices), *stack.slices[0].grid), 0
        canvas = Canvas(scratch / "numbered.npy", shape, np.uint32) if outputs.objects else None
        for frame in frames_of(self.prepared, self.painting, outputs):
            index, image, labels, _, objects = frame
            if outputs.areas and not by_slice:
                place = {"frame": index + 1, "slice": index + 1 if len(image.grid) == 2 else None}
                rows += [row | place for row in self._areas(image, labels, objects)]
            if outputs.polygons:
                self._write_polygons(Outlines(labels, objects, outputs.objects, outputs.simplify), image_path)
            if canvas:
                self._add_to_table(frame)
                for window in bands_of_rows(image.grid):
                    canvas.paste(index * stack.depth, window, objects.runs.read(window))
                most = max(most, len(objects.sizes))
        if not canvas:
            return rows, None
        numbers = Stack(canvas.slices(), stack.axes, stack.shape)
        return rows, converted(numbers, lambda values: values.astype(np.uint16)) if most < 2**16 else numbers

    def _areas_of_slices(self) -> Iterator[AreaRow]:
        stack = self.prepared.stack
        for index, (image, labels) in enumerate(zip(stack.slices, self.painting.labels.slices, strict=True)):
            objects = objects_in(self.prepared.labellers[0], image, labels, None, self.outputs, True)
            for row in self._areas(image, labels, objects):
                yield row | {"frame": index // stack.depth + 1, "slice": index + 1}

    def _areas(self, image: ImageSource, labels: ImageSource, objects: Objects) -> list[AreaRow]:
        # What was measured on held-out training labels says nothing of an image unlike them.
        reliability = None if is_unfamiliar(self.painting.novelty) else self.model.reliability
        return area_rows(labels, objects, self.model.classes, spacing_of(image), reliability)

    def _add_to_table(self, frame: Frame) -> None:
        table, is_first = measure_frame(self.prepared, frame), frame.time == 0
        with self.files.writing("object_table") as path, open_csv(path, "w" if is_first else "a") as stream:
            write_rows(stream, [list(table)] if is_first else [])
            write_rows(stream, rows_of(table))

    def _write_polygons(self, outlines: Outlines, image_path: str) -> None:
        classes, image = self.model.classes, self.prepared.stack.slices[0]
        writers = {
            "labelme": lambda path: write_labelme(path, outlines, classes, image_path),
            "coco": lambda path: write_coco_part(path, outlines, image_path),
            "geojson": lambda path: write_geojson(path, outlines, classes, image),
            "gpkg": lambda path: write_geopackage(path, outlines, classes, image),
        }
        [kind] = (kind for kind in writers if kind in self.files)
        with self.files.writing(kind) as path:
            writers[kind](path)
