"""Time `loopy_marginals` against warm PGMax on the superpixel graphs of a real picture.

The unaries say how near each superpixel is to a few of the picture's colours, and the boundary
probabilities follow its contrast. Our time includes checking the input and laying out the graph.
"""

import argparse
import timeit
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness.tables import print_header, print_row
from benchmarks.peers.pgmax_process import INTERPRETER_HELP, run_pgmax
from labelfield.features.quadrature import lab_colours
from labelfield.inference import loopy_marginals
from labelfield.regions.graph import adjacency
from labelfield.regions.ncuts import normalised_cuts
from labelfield.regions.pooling import pool

SWEEPS = 30


def make_problem(lab, superpixels, labels):
    rng = np.random.default_rng(0)
    colours = pool(lab, superpixels, superpixels.max() + 1)
    edges = adjacency(superpixels).pairs
    contrast = np.linalg.norm(colours[edges[:, 0]] - colours[edges[:, 1]], axis=1)
    half = rng.normal(0, 0.1, (labels, labels))
    return {
        "log_unary": -20
        * np.linalg.norm(colours[:, None] - rng.choice(colours, labels, replace=False), axis=2),
        "edges": edges,
        "theta": half + half.T,
        "boundary": 0.6 - 0.3 * np.exp(-contrast / 0.1),
    }


def compare(python, problem):
    def ours(sweeps=SWEEPS):
        return loopy_marginals(**problem, max_iter=sweeps, tol=0)

    result = run_pgmax(python, "loopy", sweeps=SWEEPS, **problem)
    theirs, their_seconds = result["marginals"], result["seconds"]
    marginals = ours()
    seconds = min(timeit.repeat(ours, number=1, repeat=30))
    times = (f"{1e3 * one:.2f}" for one in (seconds, their_seconds))
    gaps = (f"{np.abs(marginals - other).max():.0e}" for other in (theirs, ours(SWEEPS - 1)))
    sizes = len(marginals), len(problem["edges"]), marginals.shape[1]
    print_row(*sizes, *times, f"{their_seconds / seconds:.0f}x", *gaps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets; a CamVid picture is used")
    parser.add_argument("python", help=INTERPRETER_HELP)
    arguments = parser.parse_args()
    picture = Image.open(min((arguments.data / "camvid/train/images").iterdir()))
    lab = lab_colours(np.asarray(picture.convert("RGB")))
    print_header(
        "nodes",
        "edges",
        "labels",
        "ours, ms",
        "PGMax, ms",
        "ratio",
        "largest difference",
        "last sweep's change",
    )
    for nodes in (300, 3000):
        superpixels = normalised_cuts(lab, nodes)
        for labels in (7, 21):
            compare(arguments.python, make_problem(lab, superpixels, labels))


if __name__ == "__main__":
    main()
