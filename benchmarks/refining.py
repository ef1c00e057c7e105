"""Refining other models' scores: learned, untrained, and by a dense CRF that is tuned on a grid.

The scores are those of peers trained on each set's full masks. Of its test images, the 1st, 3rd, ... by name
are learned from or tuned on, and the others are scored. Times are for arrays in memory.
"""

import argparse
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

import labelfield
from benchmarks.harness.scores import pixel_scores
from benchmarks.harness.sets import DataSet, read
from benchmarks.harness.tables import print_header, print_row
from benchmarks.peers.catalogue import PIXEL_PEERS
from labelfield.annotations.dataset import Sample
from labelfield.images.opening import open_image
from labelfield.images.scores import open_scores
from labelfield.models.mixture.refiner import Refiner
from labelfield.pipeline.tiled import label_image
from labelfield.regions.links import NEIGHBOURS, RINGS

SETS = ("camvid", "corel", "dubai", "naip", "superalloy")
GRID = list(product((0.5, 1, 2), (0.25, 0.5, 1), (0, -0.125, -0.25)))
PULLS = np.array([len(NEIGHBOURS) * near + len(RINGS) * far for near, far, _ in GRID])


class Pair:
    """One peer's scores on one set, in memory."""

    def __init__(self, data: DataSet, peer: str) -> None:
        self.data, self.name, files = data, f"{data.name}, {peer}", data.images("test")
        method = PIXEL_PEERS[peer](data)
        method.train(data.training_masks)
        self.images, self.masks = list(map(read, files)), data.true_masks(files)
        self.scores = [method.probabilities(file).astype(np.float16) for file in files]

    def miou(self, label: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> tuple[float, float]:
        """The mean IoU in percent of `label(image, scores)` on the scored images, and its time."""
        start = time.perf_counter()
        found = list(map(label, self.images[1::2], self.scores[1::2], strict=True))
        seconds = time.perf_counter() - start
        return pixel_scores(self.masks[1::2], found)["mIoU"], seconds

    def compare(self, with_dense_crf: bool) -> list[float]:
        images, masks, scores = self.images[::2], self.masks[::2], self.scores[::2]
        self.model = labelfield.Segmenter().fit(images, masks, classes=self.data.classes, scores=scores)
        ways = [self.model.predict, labelfield.refine]
        if with_dense_crf:
            from benchmarks.peers.dense_crf import tune

            ways.append(tune(images, masks, scores))
        before, _ = self.miou(lambda _, scores: scores.argmax(axis=0))
        return [before, *(figure for way in ways for figure in self.miou(way))]

    def with_constants(self, near: float, far: float, beta: float) -> float:
        refiner = Refiner(self.model.model_.classes, 3, strengths=(near, far), beta=beta)

        def label(image: np.ndarray, scores: np.ndarray) -> np.ndarray:
            source = open_image(image)
            sample = Sample(self.name, source, external_scores=(open_scores(scores, source),))
            return label_image(refiner.prepare(sample)).labels

        return self.miou(label)[0]


def choose_constants(gains: np.ndarray) -> int:
    """The weakest smoothing that loses on no pair, and has three quarters of the best mean gain."""
    means = gains.mean(axis=0)
    enough = np.flatnonzero((gains.min(axis=0) >= 0) & (means >= 0.75 * means.max()))
    return min(enough, key=lambda index: (PULLS[index], -means[index]))


def leave_one_out(pairs: list[Pair], before: np.ndarray) -> None:
    """Print each pair's gain under the constants of `refine` that the other sets choose."""
    gains = np.array([[pair.with_constants(*constants) for constants in GRID] for pair in pairs])
    gains -= before[:, None]
    title = f"The constants (near, far, beta) chosen on every set are {GRID[choose_constants(gains)]}"
    print_header("scores", "gain, set left out", "constants", title=title)
    for pair, row in zip(pairs, gains, strict=True):
        chosen = choose_constants(gains[[other.data != pair.data for other in pairs]])
        print_row(pair.name, f"{row[chosen]:+.1f}", GRID[chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--peers", nargs="+", choices=PIXEL_PEERS, default=["forest", "probe"])
    parser.add_argument("--no-dense-crf", dest="dense_crf", action="store_false", help="tuning it takes long")
    parser.add_argument("--leave-one-out", action="store_true")
    options = parser.parse_args()
    if options.leave_one_out and len(options.sets) < 2:
        parser.error("--leave-one-out needs two sets or more")
    ways, pairs, rows = ["learned", "`refine`", *["dense CRF"] * options.dense_crf], [], []
    print_header("scores", "before", *(column for way in ways for column in (way, "s")))
    for name, peer in product(options.sets, options.peers):
        pairs.append(pair := Pair(DataSet(options.data / name), peer))
        rows.append(pair.compare(options.dense_crf))
        print_row(pair.name, *(f"{value:.2f}" for value in rows[-1]))
    print_row("mean", *(f"{value:.2f}" for value in np.mean(rows, axis=0)))
    if options.leave_one_out:
        leave_one_out(pairs, np.array(rows)[:, 0])


if __name__ == "__main__":
    main()
