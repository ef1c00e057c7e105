"""Labelling the test images as another day at the microscope, or another flight, would give them.

Each method learns from the full masks. A loss is the drop in mean IoU from the unchanged images.
A model that knows its pixel size, as "labelfield --pixel-size 1um" does, also labels them binned by two.
"""

import csv
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, stats

import labelfield
from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.product import Product
from benchmarks.harness.scores import pixel_scores
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import read, read_predictions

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


DAMAGES = {
    "negative": lambda image: 255 - image,
    "out of focus": lambda image: ndimage.gaussian_filter(image, 5, axes=(0, 1)),
    "very noisy": lambda image: image + np.random.default_rng(0).normal(0, 1.5 * image.std(), image.shape),
    "saturated": lambda image: image + 255 - np.percentile(image, 30),
}


def write_changed(
    image: Path, change: Callable[[np.ndarray], np.ndarray], folder: Path, stem: str = ""
) -> Path:
    pixels = change(read(image).astype(np.float32)).round().clip(0, 255).astype(np.uint8)
    # In a PNG, a fourth band would be transparency.
    path = folder / f"{stem or image.stem}{'.tif' if pixels.shape[2:] == (4,) else '.png'}"
    Image.fromarray(pixels).save(path)
    return path


def measure(ranking: bool, method: Method) -> Figures:
    data, mious = method.data, {}
    images = data.images("test")[:: EVERY.get(data.name, 1)]
    truths = data.true_masks(images)
    method.train(data.training_masks)
    for change in CHANGES:
        folder = scratch_folder()
        found = method.label([write_changed(image, CHANGES[change], folder) for image in images])
        mious[change] = pixel_scores(map(np.rot90, truths) if change == "turned" else truths, found)["mIoU"]
    losses = [mious["same"] - miou for change, miou in mious.items() if change != "same"]
    figures = mious | {"mean loss": np.mean(losses), "worst loss": max(losses)}
    if isinstance(method, Product) and (spacing := labelfield.load(method.model).model_.spacing):
        figures["binned"] = _binned(method, images, truths, f"{2 * spacing.sizes[-1]}{spacing.unit}")
    return figures | (_ranking(method, images, truths) if ranking and isinstance(method, Product) else {})


def _binned(method: Product, images: list[Path], truths: list[np.ndarray], pixel_size: str) -> float:
    """The mean IoU on images binned by two, whose pixels then have this size."""
    folder = scratch_folder()
    small = [write_changed(image, _halved, folder) for image in images]
    found = read_predictions(method.predict(small, "--pixel-size", pixel_size), small, method.data.classes)
    return pixel_scores((truth[1::2, 1::2] for truth in truths), found)["mIoU"]


def _halved(image: np.ndarray) -> np.ndarray:
    even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
    return (even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2]) / 4


def _ranking(method: Product, images: list[Path], truths: list[np.ndarray]) -> Figures:
    """On a batch of the images as they are, and as many that each have some severe damage."""
    folder, damages = scratch_folder(), cycle(DAMAGES.values())
    spoilt = [write_changed(image, next(damages), folder, f"{image.stem}-damaged") for image in images]
    batch = [*images, *spoilt]
    output = method.predict(batch, "--rank")
    with (output / "ranking.csv").open(encoding="utf-8-sig") as file:
        rows = {Path(row["image"]).stem: (place, row) for place, row in enumerate(csv.DictReader(file))}
    places = [rows[image.stem][0] for image in batch]
    named = np.reshape([float(rows[image.stem][1]["novelty"]) > 1 for image in batch], (2, -1)).mean(axis=1)
    pairs = zip(truths * 2, read_predictions(output, batch, method.data.classes), strict=True)
    accuracies = [pixel_scores([truth], [found])["accuracy"] for truth, found in pairs]
    return {
        "rank correlation, %": 100 * stats.spearmanr(places, accuracies).statistic,
        "named, usual": 100 * named[0],
        "named, damaged": 100 * named[1],
    }


def main() -> None:
    comparison = Comparison(__doc__, list(EVERY), [])
    comparison.parser.add_argument(
        "--ranking", action="store_true", help="also rank a batch that is half damaged"
    )
    options = comparison.parse()
    comparison.tabulate("Mean IoU on changed images", partial(measure, options.ranking))


if __name__ == "__main__":
    main()
