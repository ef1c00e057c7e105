"""What the CRF and the decoder each add, and how near the estimate is: mean IoU from full masks.

One full mixture is trained for each set, and its stages are left out when it labels the test images.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import labelfield
from benchmarks.harness.scores import CALIBRATION_IMAGES, calibration_error, pixel_scores
from benchmarks.harness.sets import DataSet
from benchmarks.harness.tables import figure_cells, print_header, print_row
from benchmarks.masks import SETS
from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.model import MixtureModel

_NO_CRF, _NO_DECODER = {"crf": None, "inverse_temperature": 1}, {"decoder": SuperpixelDecoder()}
_STAGES = {"whole model": {}, "no CRF": _NO_CRF, "no decoder": _NO_DECODER, "neither": _NO_CRF | _NO_DECODER}


def measure(data: DataSet) -> dict[str, float]:
    estimator, images = labelfield.Segmenter(thorough=True).fit(data.folder), data.images("test")
    whole, truths = estimator.model_, data.true_masks(images)
    models = {name: replace(whole, novelty=None, **left_out) for name, left_out in _STAGES.items()}

    def miou(model: MixtureModel) -> float:
        estimator.model_ = model
        return pixel_scores(truths, (estimator.label(image, cache=True).labels for image in images))["mIoU"]

    figures = {name: miou(model) for name, model in models.items()}
    estimator.model_, step = whole, -(-len(images) // CALIBRATION_IMAGES)
    soft = (estimator.label(image, cache=True).probabilities.transpose(2, 0, 1) for image in images[::step])
    return figures | {
        "estimate": 100 * Agreement(whole.estimate.final).miou if whole.estimate else np.nan,
        "calibration error": calibration_error(truths[::step], soft),
        "network's weight": getattr(whole.decoder, "weight", 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    for name in options.sets:
        with labelfield.workers(options.jobs):
            figures = measure(DataSet(options.data / name))
        if name == options.sets[0]:
            print_header("set", *figures, title="Mean IoU with stages left out")
        print_row(name, *figure_cells(figures))


if __name__ == "__main__":
    main()
