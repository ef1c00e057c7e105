"""Refining other models' scores: learned, untrained, and against a grid-tuned dense CRF.

usage: refine.py DATA SCORES [--peer FOLDER PYTHON] [--leave-one-out]

SCORES holds a folder SET-MODEL of .npy scores for each set's test images. As in the peer's script, the
1st, 3rd, ... image is learned from and the others are scored. With --peer, the dense CRF is tuned by
FOLDER/peer_densecrf.py (its result is kept beside the scores, for that takes long) and timed afresh.
"""

import argparse
import json
import subprocess
import time
from itertools import product
from pathlib import Path

import numpy as np

import labelfield
from labelfield.images.opening import open_image
from labelfield.images.scores import open_scores
from labelfield.learning.metrics import Agreement, confusion
from labelfield.models.mixture.refiner import Refiner
from labelfield.pipeline.tiled import label_image
from labelfield.regions.links import NEIGHBOURS, RINGS

GRID = list(product((0.5, 1, 2), (0.25, 0.5, 1), (0, -0.125, -0.25)))
PULLS = np.array([len(NEIGHBOURS) * near + len(RINGS) * far for near, far, _ in GRID])
TIME_PEER = """
import sys, time, json, numpy as np
from peers import dense_crf, read
settings, files = json.load(sys.stdin)
cases = [(np.load(scores).astype(np.float32), read(image)) for image, scores in files]
start = time.perf_counter()
for found, image in cases:
    dense_crf(found, image, *settings).argmax(0)
print(time.perf_counter() - start)
"""


class Pair:
    """One model's scores on one set, in memory."""

    def __init__(self, data, folder):
        self.folder, self.set = folder, data / folder.name.split("-")[0]
        self.dataset = labelfield.load_dataset(self.set, split="test")
        self.samples = sorted(self.dataset.samples, key=lambda sample: sample.image.path)
        self.files = [(str(sample.image.path), str(folder / f"{sample.stem}.npy")) for sample in self.samples]
        self.images = [sample.image.read() for sample in self.samples]
        self.masks = [sample.read_mask() for sample in self.samples]
        self.scores = [np.load(scores) for _, scores in self.files]

    def miou(self, label):
        """The mean IoU in percent of `label(image, scores)` on the scored images, and its time."""
        start = time.perf_counter()
        found = list(map(label, self.images[1::2], self.scores[1::2]))
        seconds = time.perf_counter() - start
        count = len(self.dataset.classes)
        table = sum(confusion(*pair, count) for pair in zip(self.masks[1::2], found, strict=True))
        return 100 * Agreement(table).miou, seconds

    def with_constants(self, near, far, beta):
        refiner = Refiner(self.dataset.classes, 3, strengths=(near, far), beta=beta)

        def label(image, scores):
            source = open_image(image)
            return label_image(refiner, source, scores=[open_scores(scores, source)]).labels

        return self.miou(label)[0]

    def dense_crf(self, peers, python):
        kept = self.folder.with_suffix(".json")
        if not kept.exists():
            line = [python, "-B", "peer_densecrf.py", self.set.absolute(), self.folder.absolute()]
            kept.write_bytes(subprocess.check_output(line, cwd=peers))
        tuned = json.loads(kept.read_text())
        job = json.dumps([tuned["settings"], self.files[1::2]])
        return tuned["after"]["miou"], float(
            subprocess.check_output([python, "-Bc", TIME_PEER], cwd=peers, input=job, text=True)
        )


def leave_one_out(pairs, before):
    """Each pair's gain under the constants that the other sets choose."""
    gains = (
        np.array([[pair.with_constants(*constants) for constants in GRID] for pair in pairs])
        - before[:, None]
    )

    def choose(rows):
        """The weakest smoothing that loses on no pair, and has three quarters of the best mean gain."""
        means = rows.mean(axis=0)
        enough = np.flatnonzero((rows.min(axis=0) >= 0) & (means >= 0.75 * means.max()))
        return min(enough, key=lambda index: (PULLS[index], -means[index]))

    print(f"\nconstants (near, far, beta) chosen on every set: {GRID[choose(gains)]}")
    for pair, row in zip(pairs, gains, strict=True):
        chosen = choose(gains[[other.set != pair.set for other in pairs]])
        print(f"{pair.folder.name:18} {row[chosen]:+6.1f} with {GRID[chosen]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scores", type=Path)
    parser.add_argument("--peer", nargs=2, metavar=("FOLDER", "PYTHON"))
    parser.add_argument("--leave-one-out", action="store_true")
    args = parser.parse_args()
    pairs = [
        Pair(args.data.absolute(), folder)
        for folder in sorted(args.scores.absolute().iterdir())
        if folder.is_dir()
    ]
    print(f"{'scores':18} before | mIoU and seconds: learned, untrained{', dense CRF' * bool(args.peer)}")
    rows = []
    for pair in pairs:
        model = labelfield.Segmenter().fit(
            pair.images[::2], pair.masks[::2], classes=pair.dataset.classes.names, scores=pair.scores[::2]
        )
        before, _ = pair.miou(lambda _, scores: scores.argmax(axis=0))
        peer = pair.dense_crf(*args.peer) if args.peer else ()
        rows.append([before, *pair.miou(model.predict), *pair.miou(labelfield.refine), *peer])
        print(f"{pair.folder.name:18}", *(f"{value:6.2f}" for value in rows[-1]), flush=True)
    print(f"{'mean':18}", *(f"{value:6.2f}" for value in np.mean(rows, axis=0)))
    if args.leave_one_out:
        leave_one_out(pairs, np.array(rows)[:, 0])


if __name__ == "__main__":
    main()
