"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A folder of labelled images, or an annotation file.")
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file that `train` wrote.")]
Images = Annotated[list[Path], typer.Argument(metavar="IMAGES", help="Images, or folders of images.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
AXES_HELP = "The axes of images that do not state them, such as CYX or ZYX."
PIXEL_SIZE_HELP = "The size of a pixel, such as 0.25um, or 50x4x4nm for z, y and x. [default: the file's own]"
Axes = Annotated[str | None, typer.Option("--axes", metavar="AXES", help=AXES_HELP)]
Scores = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder with an outside model's scores for each image. Repeatable."),
]
BackbonePath = Annotated[
    str | None,
    typer.Option("--features", metavar="PATH", help="Where the model's backbone is, if it has moved."),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads to use. [default: one to a core]")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the work to a Dask cluster.")]
PixelSize = Annotated[str | None, typer.Option(metavar="SIZE", help=PIXEL_SIZE_HELP)]
Resume = Annotated[bool, typer.Option("--resume", help="Skip the images that this command has finished.")]
