"""Learning from full masks, or from ideal scribbles along every class of every training image."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.mosaic import Tiles
from benchmarks.harness.scores import CALIBRATION_IMAGES, calibration_error, pixel_scores
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import DataSet, read_predictions
from benchmarks.harness.strokes import scribble, write_masks

SETS = ("corel", "sowerby", "msrc21", "camvid", "dubai", "naip", "superalloy", "coating")


def measure(comparison: Comparison, method: Method) -> Figures:
    data, options = method.data, comparison.options
    labels = data.training_masks
    if options.scribbles:
        strokes = {image: scribble(mask, np.random.default_rng(0)) for image, mask in data.labelled(labels)}
        labels = write_masks(strokes, scratch_folder())
    figures = comparison.trial(method, labels)
    if options.calibration:
        images = data.images("test")
        few = images[:: -(-len(images) // CALIBRATION_IMAGES)]
        figures["calibration error"] = calibration_error(data.true_masks(few), map(method.probabilities, few))
    if options.mosaic:
        figures |= _on_mosaic(comparison, method, round(1000 * options.mosaic**0.5))
    return figures


def _on_mosaic(comparison: Comparison, method: Method, side: int) -> Figures:
    (mosaic, truth), output = _mosaic(method.data, side), scratch_folder()
    peak_mb, seconds = comparison.timed(method.label_mosaic, mosaic, output)
    [found] = read_predictions(output, [mosaic], method.data.classes)
    miou = pixel_scores(np.array_split(truth, 100), np.array_split(found, 100))["mIoU"]
    return {"mosaic, mIoU": miou, "mosaic, s": seconds, "peak MB": peak_mb}


@cache
def _mosaic(data: DataSet, side: int) -> tuple[Path, np.ndarray]:
    tiles = Tiles(data, "test")
    return tiles.write_mosaic(scratch_folder() / "mosaic.tif", side), tiles.mosaic(side, 0)[1]


def main() -> None:
    comparison = Comparison(__doc__, SETS, ["tuned", "unet"])
    add = comparison.parser.add_argument
    add("--scribbles", action="store_true", help="learn from the scribbles")
    add("--calibration", action="store_true", help="add the expected calibration error")
    add("--mosaic", type=float, metavar="MEGAPIXELS", help="also label one GeoTIFF made of the test images")
    options = comparison.parse()
    comparison.tabulate("From scribbles" if options.scribbles else "From masks", partial(measure, comparison))


if __name__ == "__main__":
    main()
