"""Learning from what a hurried person paints: eight dabs a class, on three images.

Scores are means over the seeds. "Estimate" is the mean IoU that training printed, and "its error" the
largest gap of any seed between that and the test score. Times are those of the first seed.
"""

from functools import partial

import numpy as np

from benchmarks.harness.comparison import TIMES, Comparison, Figures
from benchmarks.harness.method import Method
from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.strokes import RADIUS, dabs, write_masks

SETS = ("corel", "dubai", "naip", "superalloy", "coating")


def measure(comparison: Comparison, radius: int, method: Method) -> Figures:
    method.keep_features()
    seeds, trials, estimates = comparison.options.seeds, [], []
    for seed in seeds:
        trials.append(
            comparison.trial(method, write_masks(dabs(method.data, seed, radius), scratch_folder()))
        )
        estimates.append(method.estimate)
    mious = [trial["mIoU"] for trial in trials]
    return {
        "mIoU": np.mean(mious),
        **{f"seed {seed}": miou for seed, miou in zip(seeds, mious, strict=True)},
        "area factor": np.mean([trial["area factor"] for trial in trials]),
        "estimate": np.mean(given) if (given := [one for one in estimates if not np.isnan(one)]) else np.nan,
        "its error": np.fmax.reduce(np.abs(np.subtract(estimates, mious))),
        **{name: trials[0][name] for name in TIMES},
    }


def main() -> None:
    comparison = Comparison(__doc__, SETS, ["forest", "tuned"])
    comparison.parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    comparison.parser.add_argument("--radii", nargs="+", type=int, default=[RADIUS], help="of the brush")
    for radius in comparison.parse().radii:
        comparison.tabulate(f"Dabs {2 * radius + 1} pixels wide", partial(measure, comparison, radius))


if __name__ == "__main__":
    main()
