"""Score a folder that `labelfield predict`, or another program, wrote for a set's test images.

masks    <stem>.png, .tif or .nii.gz, with the classes.txt that names their values
objects  <stem>.tif or .png, in which each object has its own number
regions  <stem>.json with {"levels": [...]}, for a set in the layout of PASCAL VOC
"""

import argparse
import json
from pathlib import Path

from benchmarks.harness.region_scores import read_truth, region_scores
from benchmarks.harness.scores import object_scores, pixel_scores
from benchmarks.harness.sets import DataSet, counterpart, read, read_predictions
from benchmarks.harness.tables import figure_cells, print_header, print_row


def score(options: argparse.Namespace) -> dict[str, float]:
    data, folder = DataSet(options.set), options.predictions
    if options.kind == "regions":
        names = (data.folder / f"ImageSets/Main/{options.split}.txt").read_text().split()
        return region_scores(
            [read_truth(data.folder / f"Annotations/{name}.xml") for name in names],
            [json.loads((folder / f"{name}.json").read_bytes())["levels"] for name in names],
        )
    images = data.images(options.split)
    if options.kind == "objects":
        return object_scores(data.true_masks(images), [read(counterpart(image, folder)) for image in images])
    only = [data.classes.index(name) for name in options.classes]
    return pixel_scores(data.true_masks(images), read_predictions(folder, images, data.classes), only)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["masks", "objects", "regions"])
    parser.add_argument("set", type=Path, help="the folder of one data set")
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--classes", nargs="+", default=[], help="of masks: average over these alone")
    figures = score(parser.parse_args())
    print_header(*figures)
    print_row(*figure_cells(figures))


if __name__ == "__main__":
    main()
