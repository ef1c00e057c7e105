"""Labelling the test images as another day at the microscope, or another flight, would give them.

Each method learns from the full masks. A loss is the drop in mean IoU from the unchanged images.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.scores import pixel_scores
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import read

EVERY = {"superalloy": 1, "naip": 2, "coating": 2, "dubai": 2}
"""The step through each set's test images."""

CHANGES = {
    "same": lambda image: image,
    "darker": lambda image: image * 0.6,
    "flatter": lambda image: (image + image.mean(axis=(0, 1))) / 2,
    "uneven": lambda image: (
        image * np.linspace(0.65, 1.1, image.shape[1]).reshape(-1, *[1] * (image.ndim - 2))
    ),
    "noisier": lambda image: image + np.random.default_rng(0).normal(0, 0.25 * image.std(), image.shape),
    "softer": lambda image: ndimage.gaussian_filter(image, 1, axes=(0, 1)),
    "turned": np.rot90,
}


def write_changed(image: Path, change: str, folder: Path) -> Path:
    pixels = CHANGES[change](read(image).astype(np.float32)).round().clip(0, 255).astype(np.uint8)
    # In a PNG, a fourth band would be transparency.
    path = folder / f"{image.stem}{'.tif' if pixels.shape[2:] == (4,) else '.png'}"
    Image.fromarray(pixels).save(path)
    return path


def measure(method: Method) -> Figures:
    data, mious = method.data, {}
    images = data.images("test")[:: EVERY.get(data.name, 1)]
    truths = data.true_masks(images)
    method.train(data.training_masks)
    for change in CHANGES:
        folder = scratch_folder()
        found = method.label([write_changed(image, change, folder) for image in images])
        mious[change] = pixel_scores(map(np.rot90, truths) if change == "turned" else truths, found)["mIoU"]
    losses = [mious["same"] - miou for change, miou in mious.items() if change != "same"]
    return mious | {"mean loss": np.mean(losses), "worst loss": max(losses)}


def main() -> None:
    comparison = Comparison(__doc__, list(EVERY), [])
    comparison.parse()
    comparison.tabulate("Mean IoU on changed images", measure)


if __name__ == "__main__":
    main()
