"""Time the napari plugin from a new stroke to the new prediction, against retraining the `dino` peer.

Both get scikit-image's 512 x 512 astronaut and the same model-labelled strokes. Our time runs in a real
window, so without a screen use `xvfb-run`. The peer's leaves out its imports and the loading of weights.
"""

import argparse
import os
import statistics
import time

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from skimage import draw
from skimage.data import astronaut

from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import DataSet
from benchmarks.harness.strokes import write_masks
from benchmarks.peers.classifiers import dino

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
    viewer.add_image(astronaut(), name="astronaut")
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
        wait_until(lambda before=before: panel.trained is not before or panel.settled)
        seconds.append(time.perf_counter() - wall)
        assert panel.trained is not before, panel.status.text()
        print(f"update: {seconds[-1]:.2f} s, {time.process_time() - cpu:.2f} s of CPU", flush=True)
    print(f"backbone runs after the first strokes: {len(set(cache.rglob('*.npz')) - cached)}")
    viewer.close()
    return strokes.data, statistics.median(seconds)


def time_peer(strokes):
    data = DataSet(scratch_folder())
    (data.folder / "train/images").mkdir(parents=True)
    (data.folder / "classes.txt").write_text("\n".join(CLASSES))
    Image.fromarray(astronaut()).save(image := data.folder / "train/images/astronaut.png")
    labels, peer = write_masks({image: strokes - np.uint8(1)}, data.training_masks), dino(data)
    start = time.perf_counter()
    peer.train(labels)
    peer.label([image])
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    alone = parser.parse_args().alone
    os.environ["LABELFIELD_CACHE"] = str(cache := scratch_folder())
    os.environ["XDG_DATA_HOME"] = str(scratch_folder())  # Where the plugin copies strokes, on Linux.
    strokes, ours = time_plugin(cache)
    print(f"median update: {ours:.2f} s")
    if not alone:
        theirs = time_peer(strokes)
        print(f"the dino peer: {theirs:.1f} s to train and predict, {theirs / ours:.1f}x as long")


if __name__ == "__main__":
    main()
