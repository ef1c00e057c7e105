"""Time `max_sum` against warm PGMax on the paper's trees: 85 nodes and 22 labels.

PGMax gets the same help from the hierarchy (only the allowed pairs of labels are listed), the fewest
sweeps that are exact, and the whole batch in one compiled call. Our time includes checking the input.
"""

import argparse
import timeit

import numpy as np

from benchmarks.harness.tables import print_header, print_row
from benchmarks.peers.pgmax_process import INTERPRETER_HELP, run_pgmax
from labelfield.inference.tree import max_sum
from labelfield.models.quadtree.hierarchy import build_hierarchy
from labelfield.regions.quadtree import Quadtree

TREES = 256


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help=INTERPRETER_HELP)
    python = parser.parse_args().python
    rng, tree, hierarchy = np.random.default_rng(0), Quadtree(), build_hierarchy(list(map(str, range(20))))
    unary, agreement = rng.standard_normal((2, TREES, len(tree), len(hierarchy)), np.float32)
    unary[..., -1] -= 1  # Or else "multiple", which allows everything below it, would always win.
    problem = {
        "unary": unary,
        "agreement": agreement,
        "parents": tree.parents,
        "narrower": hierarchy.narrower,
    }

    theirs = run_pgmax(python, "tree", sweeps=2 * (tree.depth - 1), **problem)
    labels = max_sum(**problem)
    seconds = min(timeit.repeat(lambda: max_sum(**problem), number=1, repeat=200))
    print_header("trees", "ours, µs a tree", "PGMax, µs a tree", "ratio", "equal labels")
    times = (f"{1e6 * one / TREES:.2f}" for one in (seconds, theirs["seconds"]))
    print_row(
        TREES, *times, f"{theirs['seconds'] / seconds:.0f}x", f"{np.mean(labels == theirs['labels']):.2%}"
    )


if __name__ == "__main__":
    main()
