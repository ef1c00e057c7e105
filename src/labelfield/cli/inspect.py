"""`labelfield inspect`: say how a data set is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.data_options import DataOptions, with_data_options
from labelfield.cli.options import Data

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
    """Show a data set's format, splits and classes, and everything that is wrong with it."""
    from labelfield.annotations.class_counts import count_classes
    from labelfield.annotations.export import export_dataset
    from labelfield.annotations.loading import read_dataset
    from labelfield.annotations.options import Options

    dataset = read_dataset(data, Options(**reading))
    for line in [*_overview(dataset), "", *_class_table(dataset, count_classes(dataset))]:
        typer.echo(line.encode(errors="backslashreplace").decode())  # File names need not be valid text.
    if export is not None:
        export_dataset(dataset, export)


def _overview(dataset: "Dataset") -> Iterator[str]:
    images = [sample.image for sample in dataset.samples]
    by_area = sorted((image.shape for image in images), key=lambda shape: shape[0] * shape[1])
    sizes = dict.fromkeys(f"{width} x {height}" for height, width, _ in (by_area[0], by_area[-1]))
    types = ", ".join(sorted({image.dtype.name for image in images}))
    bands = images[0].shape[2]
    yield f"format   {dataset.format}"
    yield f"labels   {dataset.kind}"
    if dataset.splits:
        yield f"split    {dataset.split or 'all'} (of {', '.join(dataset.splits)})"
    yield f"images   {len(images)}; {' to '.join(sizes)} pixels; {bands} band{'s' * (bands > 1)} of {types}"
    yield from (f"decided  {decision}" for decision in dataset.decisions)
    yield from (f"skipped  {skipped}" for skipped in dataset.skipped)


def _class_table(dataset: "Dataset", counts: "ClassCounts") -> Iterator[str]:
    total = int(counts.amounts.sum())
    yield f"index  {'pixels' if dataset.kind != 'boxes' else 'boxes':>14}   share  images  class"
    for index, (name, amount, images) in enumerate(zip(dataset.classes.names, *counts, strict=True)):
        yield f"{index:>5}  {amount:>14,}  {amount / max(total, 1):>6.1%}  {images:>6}  {name}"
    if dataset.kind != "boxes":
        pixels = sum(sample.image.shape[0] * sample.image.shape[1] for sample in dataset.samples)
        yield f"\n{total / pixels:.2%} of the pixels are labelled."
