"""Start-up, inputs of unusual sizes, and objects and files beside the usual libraries.

The images are generated: noisy patches of a colour for each class. Prediction's "backbone" column is the
share of its processor time that the network takes. The part "libraries" needs the volumes extra.
"""

import argparse
import os
import sys
import time
from importlib.util import find_spec
from statistics import median
from unittest.mock import patch

import cv2
import numpy as np
import tifffile

import labelfield
from benchmarks.harness.meter import LABELFIELD, cost_of
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.tables import print_header, print_row

CASES = {
    "512 x 512, 3 bands, 5 classes": {},
    "32 x 32": {"shape": (32, 32)},
    "20 megapixels": {"shape": (3650, 5480), "examples": 1},
    "2 classes": {"classes": 2},
    "100 classes": {"classes": 100},
    "1 band": {"bands": 1},
    "8 bands": {"bands": 8},
    "1,000 files of 128 x 128": {"shape": (128, 128), "files": 1000},
}


def write_case(shape=(512, 512), bands=3, classes=5, examples=4, files=1):
    root, rng = scratch_folder(), np.random.default_rng(0)
    colours = rng.integers(30, 200, (classes, bands), np.uint8)
    for split, count in (("train", examples), ("test", files)):
        for folder in ("images", "masks"):
            (root / split / folder).mkdir(parents=True)
        for number in range(count):
            coarse = rng.integers(
                classes, size=[-(-side // min(40, side // 4)) for side in shape], dtype=np.uint8
            )
            mask = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_NEAREST)
            image = colours[mask] + rng.integers(30, size=(*shape, bands), dtype=np.uint8)
            np.save(root / split / "images" / f"{number}.npy", image)
            tifffile.imwrite(root / split / "masks" / f"{number}.tif", mask)
    (root / "classes.txt").write_text("\n".join(f"class {label}" for label in range(classes)))
    return root


def seconds(*command, repeats=1, **environment):
    """The median time of a command."""
    return median(cost_of(*command, **environment).seconds for _ in range(repeats))


def predict_in_python(model, paths):
    """The seconds that `predict` takes on arrays, and the backbone's share of the work."""
    images, in_backbone = list(map(np.load, paths)), []
    model.predict(images[0][:32, :32])
    session = sys.modules["onnxruntime"].InferenceSession  # As the product loaded it, with telemetry off.
    run = session.run

    def timed_run(*arguments):
        start, found = time.thread_time(), run(*arguments)
        in_backbone.append(time.thread_time() - start)
        return found

    with patch.object(session, "run", timed_run):
        wall, processor = time.perf_counter(), time.process_time()
        model.predict(images)
        return time.perf_counter() - wall, sum(in_backbone) / (time.process_time() - processor)


def time_start_up():
    data = write_case(shape=(120, 180))
    train = [*LABELFIELD, "train", data, "-o", data / "model.lf"]
    predict = [*LABELFIELD, "predict", data / "model.lf", data / "test/images", "-o", scratch_folder()]
    seconds(*train)
    figures = {
        "labelfield --help": seconds(*LABELFIELD, "--help", repeats=15),
        "import numpy": seconds(sys.executable, "-c", "import numpy", repeats=15),
        "predict one image": seconds(*predict, repeats=9),
        "train": seconds(*train),
        "train, compiling every kernel": seconds(*train, NUMBA_CACHE_DIR=scratch_folder()),
        "predict, compiling every kernel": seconds(*predict, NUMBA_CACHE_DIR=scratch_folder()),
    }
    if find_spec("torch"):
        figures["import torch"] = seconds(sys.executable, "-c", "import torch", repeats=9)
    print_header("start-up", "seconds")
    for name, value in figures.items():
        print_row(name, f"{value:.2f}")


def time_inputs():
    print_header("input", "features", "train", "predict", "in Python", "backbone")
    for case, sizes in CASES.items():
        data = write_case(**sizes)
        for features in ("pretrained", "filters"):
            model, images = data / f"{features}.lf", data / "test/images"
            train = seconds(*LABELFIELD, "train", data, "-o", model, "--features", features)
            predict = seconds(*LABELFIELD, "predict", model, images, "-o", data / features)
            in_python, share = predict_in_python(labelfield.load(model), images.iterdir())
            print_row(case, features, f"{train:.1f}", f"{predict:.1f}", f"{in_python:.2f}", f"{share:.0%}")


def time_libraries():
    from benchmarks.speed.libraries import print_tables

    print_tables()


def main():
    parts = {"start-up": time_start_up, "inputs": time_inputs, "libraries": time_libraries}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    os.environ["LABELFIELD_CACHE"] = str(scratch_folder())
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
