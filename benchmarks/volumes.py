"""Labelling volumes, from a few labelled slices or from whole volumes.

"Pieces" are the parts of class 1 whose voxels touch by their faces, summed over the test volumes.
"""

import numpy as np
from scipy import ndimage

from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.scores import pixel_scores
from benchmarks.peers.catalogue import VOLUME_PEERS


def volume_scores(truths: list[np.ndarray], predictions: list[np.ndarray]) -> Figures:
    return pixel_scores(truths, predictions) | {
        name: sum(ndimage.label(mask == 1)[1] for mask in masks)
        for name, masks in (("pieces", predictions), ("true pieces", truths))
    }


def main() -> None:
    comparison = Comparison(__doc__, ["lucchi", "isbi", "hippocampus"], list(VOLUME_PEERS), VOLUME_PEERS)
    comparison.parse()
    comparison.tabulate(
        "Volumes", lambda method: comparison.trial(method, method.data.training_masks, volume_scores)
    )


if __name__ == "__main__":
    main()
