"""`labelfield refine`: clean up an outside model's scores, with no training."""

from pathlib import Path
from typing import Annotated

import typer

from labelfield.cli.batch_report import show_report
from labelfield.cli.options import Axes, Images, Jobs, OutputFolder, PixelSize, Resume, Scheduler
from labelfield.outputs.request import Outputs


def refine(
    images: Images,
    scores: Annotated[
        list[Path],
        typer.Option(metavar="DIR", help="A folder with a model's scores for each image. Repeatable."),
    ],
    output: OutputFolder,
    classes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The class names, one to a line.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Also write class probabilities.")
    ] = False,
    axes: Axes = None,
    pixel_size: PixelSize = None,
    resume: Resume = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Make another model's output follow the image, with no labels."""
    from labelfield.estimators.refining import refiner_for_files
    from labelfield.pipeline.batch import label_files
    from labelfield.runtime.tasks import workers

    with workers(jobs, scheduler):
        refiner = refiner_for_files(images, scores, classes, axes)
        report = label_files(
            refiner,
            images,
            output,
            scores=scores,
            outputs=Outputs(probabilities=probabilities),
            axes=axes,
            spacing=pixel_size,
            resume=resume,
        )
    show_report(report, output)
