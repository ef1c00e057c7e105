"""`labelfield demo`: the whole job, on a stereo pair of photographs that scikit-image ships."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labelfield.cli.options import OutputFolder
from labelfield.errors import InputError

if TYPE_CHECKING:
    import numpy as np

# Model-labelled strokes on the left photograph, as lines through (x, y) points. Some correct mistakes that
# showed in either photograph, so the result is an illustration and no test of accuracy.
_STROKES = {
    "workshop": [
        [(20, 30), (250, 40), (480, 30), (720, 40), (720, 250)],
        [(15, 205), (60, 130), (200, 120), (310, 110), (320, 170), (240, 150)],
        [(590, 120), (640, 140), (650, 255), (600, 240), (605, 195), (565, 195)],
        [(400, 20), (352, 18), (338, 45), (350, 85), (410, 72), (480, 80)],
        [(350, 102), (480, 104)],
        [(60, 165), (115, 170), (70, 215), (52, 270)],
        [(68, 243), (98, 240)],
        [(350, 150), (352, 180), (375, 178)],
        [(475, 240), (488, 245), (488, 268)],
        [(532, 225), (545, 255)],
    ],
    "floor": [
        [(15, 245), (20, 330), (60, 440), (330, 475), (720, 480), (725, 320)],
        [(112, 272), (85, 285), (105, 330), (130, 395), (215, 412), (270, 388), (300, 374)],
        [(350, 440), (365, 395), (460, 385), (492, 335), (487, 292)],
        [(495, 375), (520, 425), (570, 455)],
    ],
    "motorcycle": [
        [(105, 210), (160, 205), (260, 200), (400, 205), (450, 222), (490, 190), (555, 320), (600, 375)],
        [(135, 300), (200, 330), (300, 310), (385, 320), (430, 270)],
        [(145, 355), (200, 392), (260, 350), (360, 372), (440, 360), (468, 295)],
        [(530, 365), (560, 425), (630, 440), (672, 390), (660, 330), (625, 298), (570, 277)],
        [(400, 140), (450, 152), (510, 115), (540, 150), (528, 172)],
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
    from labelfield.outputs.palette import class_colours
    from labelfield.outputs.png import write_png

    model_path, strokes_path, unseen = (output / name for name in ("demo.lf", "strokes.png", "unseen.png"))
    if not model_path.exists() and (strokes_path.exists() or unseen.exists()):
        raise InputError(f"{output}: holds files that the demo would replace; choose another folder")
    left, right, _ = stereo_motorcycle()
    strokes = _draw_strokes(left.shape[:2])
    model = Segmenter(features=features).fit([left], [strokes], classes=list(_STROKES))
    model.save(model_path)
    for label, colour in enumerate(class_colours(model.model_.classes)):
        left[strokes == label] = colour
    write_png(strokes_path, left, None)
    write_png(unseen, right, None)
    report = label_files(model, unseen, output / "labels", outputs=Outputs(overlay=True))
    if report.failures:
        raise InputError(report.failures[unseen])
    typer.echo(f"Learned from the strokes in {strokes_path}, and saved {model_path}")
    typer.echo(f"Labelled a second photograph: see {output / 'labels' / 'overlays' / unseen.name}")


def _draw_strokes(shape: tuple[int, int]) -> np.ndarray:
    import cv2
    import numpy as np

    from labelfield.classes import UNLABELLED

    mask = np.full(shape, UNLABELLED, np.uint8)
    for label, lines in enumerate(_STROKES.values()):
        cv2.polylines(mask, [np.array(line) for line in lines], False, (label,), _STROKE_WIDTH)
    return mask
