"""How labelfield scales with the size of an image, the number of images and the number of threads.

    python -m benchmarks.speed.scale DATA/naip [--parts memory training threads seams] [--side 20000]

The inputs are made from squares of the data set's images. Each part prints a line of JSON. Times and
peak memory are those of whole commands, on Linux or macOS; "net" figures leave out the fixed cost of
starting, which is measured by labelling a single tile.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.harness.meter import LABELFIELD, Cost, cost_of
from benchmarks.harness.mosaic import Tiles
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.sets import DataSet
from labelfield import load, workers
from labelfield.annotations.dataset import Sample
from labelfield.images.opening import open_image
from labelfield.images.tiles import cut_tiles
from labelfield.learning.metrics import Agreement, confusion
from labelfield.pipeline.tiled import label_image

_REFERENCE_SIDE = 2000
_SEAM_REACH = 4


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.work, self.data = options, scratch_folder(), DataSet(options.data)
        self.tiles, self.model = Tiles(self.data, "test"), self.work / "model.lf"
        self.train(options.data, self.model)
        self.one_tile = self.tiles.write_mosaic(self.work / "one.tif", self.tiles.side)
        self.predict(self.one_tile, repeats=1)  # Kernels are compiled on their first use.

    def run(self, *arguments: object) -> Cost:
        return cost_of(*LABELFIELD, *arguments, LABELFIELD_CACHE=self.work)

    def train(self, data: Path, model: Path) -> Cost:
        return self.run("train", data, "-o", model, "--features", self.options.features)

    def predict(self, images: Path, *options: object, repeats: int | None = None) -> Cost:
        """The quickest of a few runs."""
        runs = range(repeats or self.options.repeats)
        return min(self.run("predict", self.model, images, "-o", scratch_folder(), *options) for _ in runs)

    def memory(self) -> dict:
        """Goal: under 2,000 MB, at a time per pixel within 1.3 times the small image's."""
        side, start = self.options.side, self.predict(self.one_tile).seconds
        small = self.predict(self.tiles.write_mosaic(self.work / "small.tif", _REFERENCE_SIDE))
        large = self.predict(self.tiles.write_mosaic(self.work / "large.tif", side), repeats=1)
        growth = (side / _REFERENCE_SIDE) ** 2
        return {
            f"{_REFERENCE_SIDE} px": small._asdict(),
            f"{side} px": large._asdict(),
            "time_per_pixel_ratio": large.seconds / small.seconds / growth,
            "net_time_per_pixel_ratio": (large.seconds - start) / (small.seconds - start) / growth,
        }

    def training(self) -> dict:
        """Goal: ten times the images cost at most 11 times the time and twice the memory."""
        tiles, count = Tiles(self.data, "train"), self.options.images
        few, many = (
            self.train(tiles.write_dataset(self.work / f"train-{size}", size), self.work / f"{size}.lf")
            for size in (count, 10 * count)
        )
        return {
            f"{count} images": few._asdict(),
            f"{10 * count} images": many._asdict(),
            "time_ratio": many.seconds / few.seconds,
            "memory_ratio": many.peak_mb / few.peak_mb,
        }

    def threads(self) -> dict:
        """Goal: two threads are at least 1.7 times as fast as one."""
        images = self.tiles.write_dataset(self.work / "batch", self.options.batch) / "images"
        start = self.predict(self.one_tile).seconds
        one, two = (self.predict(images, "--jobs", jobs).seconds for jobs in (1, 2))
        return {
            "images": self.options.batch,
            "one_thread_s": one,
            "two_threads_s": two,
            "speed_up": one / two,
            "net_speed_up": (one - start) / (two - start),
        }

    def seams(self) -> dict:
        """Goal: tiled mIoU is within 0.5 of untiled, and errors are no more frequent along seams.

        Some ground is harder than other ground, so the same pixels are also scored without tiling.
        """
        model, side = load(self.model).model_, self.options.seam_side
        truths, found = [], {"tiled": [], "untiled": []}
        for seed in range(self.options.mosaics):
            image, mask = self.tiles.mosaic(side, seed)
            truths.append(mask)
            labeller = model.prepare(Sample("mosaic", open_image(image)))
            with workers():
                found["tiled"].append(label_image(labeller).labels)
                found["untiled"].append(labeller.label().labels)
        cuts = sorted({tile.core.left for tile in cut_tiles((side, side), labeller.tile_side)} - {0})
        if not cuts:
            raise SystemExit(f"--seam-side must be over the model's tile side, {labeller.tile_side}")
        near = (np.abs(np.subtract.outer(np.arange(side) + 0.5, cuts)) < _SEAM_REACH).any(axis=1)
        on_seam, truth = near[:, None] | near, np.array(truths)

        def figures(labels: np.ndarray) -> dict:
            def agreement(where: np.ndarray) -> Agreement:
                return Agreement(confusion(truth[:, where], labels[:, where], len(model.classes)))

            changes = np.mean(
                [np.diff(view).astype(bool).mean(axis=(0, 1)) for view in (labels, labels.mT)], axis=0
            )
            return {
                "miou": 100 * agreement(np.ones_like(on_seam)).miou,
                "errors_on_seams": 100 * (1 - agreement(on_seam).accuracy),
                "errors_elsewhere": 100 * (1 - agreement(~on_seam).accuracy),
                "label_changes_across_seams": 100 * changes[np.subtract(cuts, 1)].mean(),
            }

        return {"seams_at": cuts} | {name: figures(np.array(labels)) for name, labels in found.items()}


def main() -> None:
    parts = ("memory", "training", "threads", "seams")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--features", default="pretrained")
    parser.add_argument("--side", type=int, default=20_000, help="of the large mosaic")
    parser.add_argument("--images", type=int, default=65, help="in the smaller training set")
    parser.add_argument("--batch", type=int, default=1000, help="images for the threads to label")
    parser.add_argument(
        "--seam-side", type=int, default=2200, help="of the mosaics that are also labelled whole"
    )
    parser.add_argument("--mosaics", type=int, default=4, help="how many of those")
    parser.add_argument("--repeats", type=int, default=3, help="of each short run")
    options = parser.parse_args()
    benchmark = Benchmark(options)
    for part in options.parts:
        figures = json.dumps({"part": part} | getattr(benchmark, part)())
        print(json.dumps(json.loads(figures, parse_float=lambda text: round(float(text), 2))), flush=True)


if __name__ == "__main__":
    main()
