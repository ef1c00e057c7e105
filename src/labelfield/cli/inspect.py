"""`labelfield inspect`: say how a data set is read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.data_options import DataOptions, with_data_options
from labelfield.cli.options import Data
from labelfield.errors import with_flags

if TYPE_CHECKING:
    from labelfield.annotations.class_counts import ClassCounts
    from labelfield.annotations.dataset import Dataset


@with_data_options
def inspect(
    data: Data,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write what was read to this new folder.")
    ] = None,
    *,
    reading: DataOptions,
) -> None:
    """Show how labelled data is read, and what is wrong with it."""
    from labelfield.annotations.class_counts import count_classes
    from labelfield.annotations.export import export_dataset
    from labelfield.annotations.loading import read_dataset
    from labelfield.annotations.options import Options

    dataset = read_dataset(data, Options(**reading))
    for line in [*_overview(dataset), "", *_class_table(dataset, count_classes(dataset))]:
        typer.echo(line.encode(errors="backslashreplace").decode())  # File names need not be valid text.
    if export is not None:
        export_dataset(dataset, export)


def _overview(dataset: Dataset) -> Iterator[str]:
    images = [sample.image for sample in dataset.samples]
    grids = sorted((image.grid for image in images), key=math.prod)
    sizes = " to ".join(dict.fromkeys(map(_size, (grids[0], grids[-1]))))
    types = ", ".join(sorted({image.dtype.name for image in images}))
    bands = f"{images[0].bands} band{'s' * (images[0].bands > 1)} of {types}"
    yield f"format   {dataset.format}"
    yield f"labels   {dataset.kind}"
    if dataset.splits:
        yield f"split    {dataset.split or 'all'} (of {', '.join(dataset.splits)})"
    heading = "images" if len(grids[0]) == 2 else "volumes"
    yield f"{heading:<9}{len(images)}; {sizes} {_elements(dataset)}; {bands}"
    if len(grids[0]) == 3:
        yield f"slices   {len(dataset.planes())} of {sum(grid[0] for grid in grids)} along z hold labels"
    if any(image.spacing for image in images):
        spacings = list(dict.fromkeys(str(image.spacing or "not stated") for image in images))
        yield f"spacing  {', '.join(spacings[:3])}{' and others' * (len(spacings) > 3)}"
    yield from (f"decided  {with_flags(decision)}" for decision in dataset.decisions)
    yield from (f"skipped  {with_flags(skipped)}" for skipped in dataset.skipped)


def _size(grid: tuple[int, ...]) -> str:
    """Width by height. The slices are named, as a spacing lists z first."""
    return f"{grid[0]} slices of " * (len(grid) == 3) + f"{grid[-1]} x {grid[-2]}"


def _class_table(dataset: Dataset, counts: ClassCounts) -> Iterator[str]:
    has_boxes = dataset.kind == "boxes"
    heading, amounts = ("boxes", counts.objects) if has_boxes else (_elements(dataset), counts.pixels)
    total, has_objects = int(amounts.sum()), dataset.kind == "objects"
    yield f"index  {heading:>14}   share  {'objects  ' * has_objects}images  class"
    for index, name in enumerate(dataset.classes.names):
        amount, images = amounts[index], counts.images[index]
        objects = f"{counts.objects[index]:>7,}  " * has_objects
        yield f"{index:>5}  {amount:>14,}  {amount / max(total, 1):>6.1%}  {objects}{images:>6}  {name}"
    if not has_boxes:
        pixels = sum(math.prod(sample.image.grid) for sample in dataset.samples)
        yield f"\n{total / pixels:.2%} of the {heading} are labelled."


def _elements(dataset: Dataset) -> str:
    return "pixels" if len(dataset.samples[0].image.grid) == 2 else "voxels"
