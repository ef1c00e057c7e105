"""Separating and counting objects, from masks that number them on a few images."""

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.scores import object_scores
from benchmarks.harness.scratch import scratch_folder
from benchmarks.peers.catalogue import OBJECT_PEERS


def main() -> None:
    comparison = Comparison(__doc__, ["nuclei", "particles"], ["forest", "unet"], OBJECT_PEERS)
    comparison.parser.add_argument(
        "--images", nargs="+", type=int, default=[1, 5, 20, 30], help="learn from the first so many, by name"
    )
    fewer = 0
    for count in sorted(comparison.parse().images):
        # A set that was already used whole would give the same figures again.
        sets = [data for data in comparison.sets if len(data.images("train")) > fewer]
        comparison.tabulate(
            f"Objects from up to {count} labelled image(s)",
            lambda method: comparison.trial(
                method, method.data.training_masks, object_scores, method.objects
            ),
            [data.with_first(count, scratch_folder()) for data in sets],
        )
        fewer = count


if __name__ == "__main__":
    main()
