"""`labelfield predict`: label images with a trained model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.options import Axes, BackbonePath, Images, Jobs, Model, OutputFolder, Scheduler, Scores
from labelfield.errors import InputError
from labelfield.outputs.request import RANKING, Outputs, PolygonFormat

if TYPE_CHECKING:
    from labelfield.pipeline.batch import BatchReport

_RANKS_SHOWN = 20


def _extra(name: str, description: str) -> typer.models.OptionInfo:
    return typer.Option(name, help=description)


def predict(
    model: Model,
    images: Images,
    output: OutputFolder,
    scores: Scores = None,
    probabilities: Annotated[bool, _extra("--probabilities", "Class probabilities, as .npy files.")] = False,
    overlay: Annotated[bool, _extra("--overlay", "The labels painted over each picture.")] = False,
    uncertainty: Annotated[
        bool, _extra("--uncertainty", "A map that is bright where the model is unsure.")
    ] = False,
    polygons: Annotated[
        bool, _extra("--polygons", "Outlines: GeoJSON for a GeoTIFF, or else LabelMe.")
    ] = False,
    polygon_format: Annotated[
        PolygonFormat | None, _extra("--polygon-format", "Outlines in this format.")
    ] = None,
    areas: Annotated[bool, _extra("--areas", "A CSV of areas and object counts and sizes.")] = False,
    rank: Annotated[
        bool, _extra("--rank", "Rank the images by uncertainty, to choose what to label next.")
    ] = False,
    original_values: Annotated[
        bool, _extra("--original-values", "Masks hold the training masks' values.")
    ] = False,
    axes: Axes = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Skip the images that this command has finished.")
    ] = False,
    features: BackbonePath = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Label images with a trained model."""
    from labelfield.estimators.modelfile import load
    from labelfield.pipeline.batch import label_files
    from labelfield.runtime.tasks import workers

    outputs = Outputs(
        probabilities=probabilities,
        overlay=overlay,
        uncertainty=uncertainty,
        polygons=polygon_format or polygons,
        areas=areas,
        rank=rank,
        original_values=original_values,
    )
    with workers(jobs, scheduler):
        report = label_files(
            load(model, features),
            images,
            output,
            scores=scores or (),
            outputs=outputs,
            axes=axes,
            resume=resume,
        )
    show_report(report, output)


def show_report(report: "BatchReport", output: Path) -> None:
    """Print what a batch did, and then fail if any of its images did."""
    total = len(report.masks) + len(report.failures)
    resumed = f" ({len(report.resumed)} by an earlier run)" if report.resumed else ""
    typer.echo(f"Labelled {len(report.masks)} of {total} image{'s' * (total != 1)}{resumed} into {output}")
    if report.ranking:
        typer.echo(f"Most uncertain first (all are in {output / RANKING}):")
    for image, uncertainty in report.ranking[:_RANKS_SHOWN]:
        typer.echo(f"  {uncertainty:.3f}  {typer.format_filename(image)}")
    if report.failures:
        raise InputError("\n".join(report.failures.values()))
