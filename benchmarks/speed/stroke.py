"""Time the napari plugin from a new stroke to the new prediction, against retraining the `dino` peer.

Both get scikit-image's 512 x 512 astronaut and the same model-labelled strokes. Our time runs in a real
window, so without a screen use `xvfb-run`. The peer's leaves out its imports and the loading of weights.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from skimage import data, draw

CLASSES = ["backdrop", "suit", "skin", "hair", "helmet"]
# Each is a class and the two ends (row, column) of a line.
FIRST_STROKES = [
    ("backdrop", (30, 320), (200, 330)),
    ("suit", (300, 60), (470, 150)),
    ("skin", (90, 225), (160, 225)),
    ("hair", (35, 200), (40, 260)),
    ("helmet", (400, 330), (470, 420)),
]
NEW_STROKES = [
    ("backdrop", (20, 50), (200, 50)),
    ("suit", (280, 290), (330, 330)),
    ("backdrop", (40, 420), (250, 430)),
    ("hair", (70, 170), (130, 162)),
    ("suit", (400, 200), (490, 230)),
    ("skin", (125, 195), (125, 255)),
    ("backdrop", (30, 125), (190, 130)),
]


def paint(layer, name, start, end):
    with layer.block_history():
        for point in np.transpose(draw.line(*start, *end))[::3]:
            layer.paint(point, CLASSES.index(name) + 1, refresh=False)
    layer.refresh()


def wait_until(is_done):
    loop, timer = QEventLoop(), QTimer(interval=2)
    timer.timeout.connect(lambda: is_done() and loop.quit())
    timer.start()
    loop.exec()


def time_plugin(cache):
    """The strokes at the end, and the median seconds from a stroke to its prediction."""
    viewer = napari.Viewer()
    viewer.add_image(data.astronaut(), name="astronaut")
    _, panel = viewer.window.add_plugin_dock_widget("labelfield", "Paint and train")
    panel.classes.set_names(CLASSES)
    strokes = viewer.layers["astronaut strokes"]
    for stroke in FIRST_STROKES:
        paint(strokes, *stroke)
    wait_until(lambda: panel.settled)
    cached, seconds = set(cache.rglob("*.npz")), []
    for stroke in NEW_STROKES:
        before = panel.trained
        paint(strokes, *stroke)
        wall, cpu = time.perf_counter(), time.process_time()
        wait_until(lambda: panel.settled)
        seconds.append(time.perf_counter() - wall)
        assert panel.trained is not before, panel.status.text()
        print(f"update: {seconds[-1]:.2f} s, {time.process_time() - cpu:.2f} s of CPU", flush=True)
    print(f"backbone runs after the first strokes: {len(set(cache.rglob('*.npz')) - cached)}")
    viewer.close()
    return strokes.data, statistics.median(seconds)


def time_peer(python, script, strokes, folder):
    mask = strokes - np.uint8(1)
    places = {"train/images": data.astronaut(), "test/images": data.astronaut()}
    for place, pixels in (places | {"train/masks": mask, "test/masks": mask}).items():
        (folder / place).mkdir(parents=True)
        Image.fromarray(pixels).save(folder / place / "astronaut.png")
    found = json.loads(subprocess.check_output([python, script, "dino", folder]).splitlines()[-1])
    print(f"dino peer: {found['train_s']} s to train, {found['predict_s']} s to predict")
    return found["train_s"] + found["predict_s"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers", nargs="?", help="the script that runs the peers; without it, only we are timed"
    )
    parser.add_argument("python", nargs="?", default="python", help="an interpreter that can run that script")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["LABELFIELD_CACHE"] = str(cache := Path(name, "cache"))
        strokes, ours = time_plugin(cache)
        print(f"median update: {ours:.2f} s")
        if arguments.peers:
            theirs = time_peer(arguments.python, arguments.peers, strokes, Path(name, "data"))
            print(f"{theirs / ours:.1f}x sooner than the peer")


if __name__ == "__main__":
    main()
