"""`labelfield demo`: the whole job, on a stereo pair of photographs that scikit-image ships."""

from pathlib import Path
from typing import Annotated

import typer

# Model-labelled strokes on the left photograph, as lines through (x, y) points.
_STROKES = {
    "motorcycle": [],
}


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ] = Path("demo-output"),
) -> None:
    """Learn from a few strokes on one photograph, and label another."""
