"""Learning from full masks, or from ideal scribbles along every class of every training image."""

from functools import partial

import numpy as np

from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.scores import calibration_error
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.strokes import scribble, write_masks

SETS = ("corel", "sowerby", "msrc21", "camvid", "dubai", "naip", "superalloy", "coating")
_CALIBRATION_IMAGES = 10


def measure(comparison: Comparison, method: Method) -> Figures:
    data, options = method.data, comparison.options
    labels = data.training_masks
    if options.scribbles:
        strokes = {image: scribble(mask, np.random.default_rng(0)) for image, mask in data.labelled(labels)}
        labels = write_masks(strokes, scratch_folder())
    figures = comparison.trial(method, labels)
    if options.calibration:
        images = data.images("test")
        few = images[:: -(-len(images) // _CALIBRATION_IMAGES)]
        figures["calibration error"] = calibration_error(data.true_masks(few), map(method.probabilities, few))
    return figures


def main() -> None:
    comparison = Comparison(__doc__, SETS, ["tuned", "unet"])
    add = partial(comparison.parser.add_argument, action="store_true")
    add("--scribbles", help="learn from the scribbles")
    add("--calibration", help=f"add the expected calibration error, on up to {_CALIBRATION_IMAGES} images")
    options = comparison.parse()
    comparison.tabulate("From scribbles" if options.scribbles else "From masks", partial(measure, comparison))


if __name__ == "__main__":
    main()
