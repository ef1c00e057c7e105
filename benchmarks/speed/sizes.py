"""Start-up, and inputs of unusual sizes, through the command line and through Python.

The images are generated: noisy patches of a colour for each class. Prediction's "backbone" column is the
share of its processor time that the network takes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import tifffile

import labelfield
from benchmarks.harness.tables import print_header, print_row

COMMAND = [sys.executable, "-m", "labelfield"]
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


def write_case(root, shape=(512, 512), bands=3, classes=5, examples=4, files=1):
    rng = np.random.default_rng(0)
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
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return np.median(times)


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


def time_start_up(work, torch_python):
    data = write_case(work / "start", shape=(120, 180))
    train = [*COMMAND, "train", data, "-o", work / "start.lf"]
    predict = [*COMMAND, "predict", work / "start.lf", data / "test/images", "-o", work / "start-out"]
    seconds(*train)
    figures = {
        "labelfield --help": seconds(*COMMAND, "--help", repeats=15),
        "import numpy": seconds(sys.executable, "-c", "import numpy", repeats=15),
        "predict one image": seconds(*predict, repeats=9),
        "import torch": seconds(torch_python, "-c", "import torch", repeats=9) if torch_python else np.nan,
        "train": seconds(*train),
        "train, compiling every kernel": seconds(*train, NUMBA_CACHE_DIR=str(work / "kernels")),
        "predict, compiling every kernel": seconds(*predict, NUMBA_CACHE_DIR=str(work / "other kernels")),
    }
    for name, value in figures.items():
        print(f"{name:32} {value:6.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", metavar="PYTHON", help="an interpreter that has PyTorch")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, os.environ["LABELFIELD_CACHE"] = Path(name), name
        time_start_up(work, arguments.torch)
        print_header("input", "features", "train", "predict", "in Python", "backbone")
        for number, (case, sizes) in enumerate(CASES.items()):
            data = write_case(work / str(number), **sizes)
            for features in ("pretrained", "filters"):
                model, images = data / f"{features}.lf", data / "test/images"
                train = seconds(*COMMAND, "train", data, "-o", model, "--features", features)
                predict = seconds(*COMMAND, "predict", model, images, "-o", data / features)
                in_python, share = predict_in_python(labelfield.load(model), images.iterdir())
                print_row(
                    case, features, f"{train:.1f}", f"{predict:.1f}", f"{in_python:.2f}", f"{share:.0%}"
                )


if __name__ == "__main__":
    main()
