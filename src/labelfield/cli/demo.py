"""`labelfield demo`: the whole job, on a stereo pair of photographs that scikit-image ships."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.options import OutputFolder
from labelfield.errors import InputError

if TYPE_CHECKING:
    import numpy as np

# Model-labelled strokes on the left photograph, as lines through (x, y) points.
_STROKES = {
    "workshop": [
        [(20, 30), (250, 40), (480, 30), (720, 40), (720, 250)],
        [(30, 230), (60, 130), (200, 120), (330, 110)],
        [(560, 120), (640, 140), (650, 230), (570, 215), (560, 250)],
        [(225, 10), (215, 100), (240, 160), (320, 170)],
        [(60, 170), (110, 175), (60, 260)],
    ],
    "floor": [
        [(20, 330), (60, 440), (330, 475), (720, 480), (725, 340)],
        [(60, 325), (105, 330), (125, 400), (230, 418), (300, 390)],
        [(350, 440), (360, 395), (460, 390), (485, 330), (500, 420), (550, 462)],
    ],
    "motorcycle": [
        [(140, 200), (260, 195), (400, 205), (490, 190), (560, 320), (600, 375)],
        [(135, 300), (200, 330), (300, 310), (385, 320), (430, 270)],
        [(260, 345), (360, 372), (440, 360), (468, 295)],
        [(530, 380), (560, 435), (630, 440), (675, 390), (665, 320)],
    ],
}
_STROKE_WIDTH = 7


def demo(
    output: OutputFolder = Path("demo-output"),
    features: Annotated[
        str, typer.Option(metavar="KIND", help="filters, or pretrained, which downloads 88 MB once.")
    ] = "filters",
) -> None:
    """Learn from a few strokes on one photograph, and label another."""
    from skimage.data import stereo_motorcycle

    from labelfield import Outputs, Segmenter, label_files
    from labelfield.outputs.overlay import overlay
    from labelfield.outputs.palette import class_colours
    from labelfield.outputs.png import write_png

    model_path, strokes_path, unseen = (output / name for name in ("demo.lf", "strokes.png", "unseen.png"))
    if not model_path.exists() and (strokes_path.exists() or unseen.exists()):
        raise InputError(f"{output}: holds files that the demo would replace; choose another folder")
    left, right, _ = stereo_motorcycle()
    strokes = _draw_strokes(left.shape[:2])
    model = Segmenter(features=features).fit([left], [strokes], classes=list(_STROKES))
    model.save(model_path)
    write_png(strokes_path, overlay(left, strokes, class_colours(model.model_.classes)), None)
    write_png(unseen, right, None)
    report = label_files(model, unseen, output / "labels", outputs=Outputs(overlay=True))
    if report.failures:
        raise InputError(report.failures[unseen])
    typer.echo(f"Learned from the strokes in {strokes_path}, and saved {model_path}")
    typer.echo(f"Labelled a second photograph: see {output / 'labels' / 'overlays' / unseen.name}")


def _draw_strokes(shape: tuple[int, int]) -> "np.ndarray":
    import cv2
    import numpy as np

    from labelfield.classes import UNLABELLED

    mask = np.full(shape, UNLABELLED, np.uint8)
    for label, lines in enumerate(_STROKES.values()):
        cv2.polylines(mask, [np.array(line) for line in lines], False, (label,), _STROKE_WIDTH)
    return mask
