"""Accuracy and time on the mask sets, through the command line, side by side with the peers.

A run is a peer's name or one of our variants, with "+scribbles" to learn from the strokes alone. Our times
are those of whole commands with a cold feature cache, so they include starting and writing the masks. The
peers' times leave out their imports and the loading of weights.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import labelfield
from labelfield.learning.metrics import Agreement, confusion

SETS = ("corel", "sowerby", "msrc21", "camvid", "dubai", "naip", "superalloy")
VARIANTS = {"default": [], "no-crf": ["--no-crf"], "fast": ["--fast"], "filters": ["--features", "filters"]}
BINS, CALIBRATION_IMAGES = 15, 10


def timed(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "labelfield", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def calibration_error(model, samples):
    """The expected calibration error: the mean gap between confidence and accuracy, over bins."""
    gaps, count = np.zeros(BINS), 0
    for sample in samples[:: -(-len(samples) // CALIBRATION_IMAGES)]:
        (labels, shares), truth = model.label(sample.image), sample.read_mask()
        sure, right = shares.max(axis=2)[truth != 255], (labels == truth)[truth != 255]
        gaps += np.bincount(np.minimum(sure * BINS, BINS - 1).astype(int), sure - right, BINS)
        count += len(sure)
    return np.abs(gaps).sum() / count


def run_ours(variant, folder, scribbled, scratch):
    for used in (scratch / "features", scratch / "out"):
        shutil.rmtree(used, ignore_errors=True)
    labels = ["--labels", folder / "scribbles"] * scribbled
    train = timed("train", folder, *labels, "-o", scratch / "model.lf", *VARIANTS[variant])
    predict = timed("predict", scratch / "model.lf", folder / "test/images", "-o", scratch / "out")
    test = labelfield.load_dataset(folder, split="test")
    found = {path.stem: path for path in (scratch / "out").iterdir()}
    pairs = ((sample.read_mask(), np.array(Image.open(found[sample.stem]))) for sample in test.samples)
    agreement = Agreement(sum(confusion(*pair, len(test.classes)) for pair in pairs))
    error = calibration_error(labelfield.load(scratch / "model.lf"), test.samples)
    return 100 * agreement.miou, 100 * agreement.accuracy, train, predict, 100 * error


def run_peer(name, folder, scribbled, script, python):
    printed = subprocess.check_output([python, "-B", script, name, folder, *["--scribbles"] * scribbled])
    found = json.loads(printed.splitlines()[-1])
    return found["miou"], found["accuracy"], found["train_s"], found["predict_s"], np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("runs", nargs="+", help=f"of {', '.join(VARIANTS)} and the peers")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--peers", nargs=2, metavar=("SCRIPT", "PYTHON"), default=())
    arguments = parser.parse_args()
    results = {run: [] for run in arguments.runs}
    print(f"{'':30}    mIoU accuracy   train predict     ECE")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LABELFIELD_CACHE"] = scratch
        # The first use assembles the backbone and compiles the kernels.
        timed("demo", "-o", Path(scratch, "demo"), "--features", "pretrained")
        run_ours("filters", arguments.data / arguments.sets[0], False, Path(scratch))
        for folder in (arguments.data / name for name in arguments.sets):
            for run, rows in results.items():
                name, _, scribbled = run.partition("+")
                if scribbled and not (folder / "scribbles").is_dir():
                    continue
                if name in VARIANTS:
                    rows.append(run_ours(name, folder, bool(scribbled), Path(scratch)))
                else:
                    rows.append(run_peer(name, folder, bool(scribbled), *arguments.peers))
                print(f"{folder.name:11}{run:19}", *(f"{value:7.1f}" for value in rows[-1]), flush=True)
    for run, rows in results.items():
        totals = np.where([False, False, True, True, False], np.sum(rows, axis=0), np.mean(rows, axis=0))
        print(f"{'all':11}{run:19}", *(f"{value:7.1f}" for value in totals))


if __name__ == "__main__":
    main()
