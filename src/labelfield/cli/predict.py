"""`labelfield predict`: label images with a trained model."""

from typing import Annotated

import typer

from labelfield.cli import options
from labelfield.cli.batch_report import show_report
from labelfield.outputs.request import Outputs, PolygonFormat


def _extra(name: str, description: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(name, help=description, metavar=metavar, show_default=False)


def predict(
    model: options.Model,
    images: options.Images,
    output: options.OutputFolder,
    scores: options.Scores = None,
    areas: Annotated[bool, _extra("--areas", "A CSV of each class's area and object count.")] = False,
    objects: Annotated[bool, _extra("--objects", "Numbered objects, and a CSV that measures each.")] = False,
    min_size: Annotated[
        int | None, _extra("--min-size", "The fewest pixels in an object. [default: learned]", "PIXELS")
    ] = None,
    split_touching: Annotated[
        bool, _extra("--split-touching", "Cut round objects apart where they touch.")
    ] = False,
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
    simplify: Annotated[
        float, _extra("--simplify", "Let outlines stray this far, with fewer corners.", "PIXELS")
    ] = 0,
    rank: Annotated[
        bool, _extra("--rank", "Rank the images by uncertainty, to choose what to label next.")
    ] = False,
    original_values: Annotated[
        bool, _extra("--original-values", "Masks hold the training masks' values.")
    ] = False,
    axes: options.Axes = None,
    pixel_size: options.PixelSize = None,
    resume: options.Resume = False,
    features: options.BackbonePath = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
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
        objects=objects,
        min_size=min_size,
        split_touching=split_touching,
        simplify=simplify,
    )
    with workers(jobs, scheduler):
        report = label_files(
            load(model, features),
            images,
            output,
            scores=scores or (),
            outputs=outputs,
            axes=axes,
            spacing=pixel_size,
            resume=resume,
        )
    show_report(report, output)
