"""A simulated round of corrections: after the first dabs, each new dab goes on the largest error.

The painter sees only the three painted images, and each method is corrected where it is wrong itself.
"""

from functools import partial

from benchmarks.dabs import SETS
from benchmarks.harness.comparison import Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.scores import pixel_scores
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.strokes import correct, dabs, write_masks


def measure(seed: int, scored_at: list[int], method: Method) -> Figures:
    method.keep_features()
    data, figures = method.data, {}
    painted, test = dabs(data, seed), data.images("test")
    images = list(painted)
    truths = dict(zip(images, data.true_masks(images), strict=True))
    for count in range(max(scored_at) + 1):
        if count:
            correct(painted, truths, dict(zip(images, method.label(images), strict=True)))
        method.train(write_masks(painted, scratch_folder()))
        if count in scored_at:
            figures[f"+{count} dabs"] = pixel_scores(data.true_masks(test), method.label(test))["mIoU"]
    return figures


def main() -> None:
    comparison = Comparison(__doc__, SETS, ["forest", "tuned"])
    comparison.parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the first dabs")
    comparison.parser.add_argument(
        "--at", nargs="+", type=int, default=[0, 5, 10, 20], help="score after so many corrections"
    )
    options = comparison.parse()
    for seed in options.seeds:
        comparison.tabulate(f"Mean IoU on the test images, seed {seed}", partial(measure, seed, options.at))


if __name__ == "__main__":
    main()
