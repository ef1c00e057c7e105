"""Hand a problem to PGMax, which needs an interpreter of its own for its old JAX."""

import subprocess
from pathlib import Path

import numpy as np

from benchmarks.harness.scratch import scratch_folder

INTERPRETER_HELP = "an interpreter with pgmax==0.6.1 and jax==0.4.30"


def run_pgmax(python: str, kind: str, **problem: object) -> dict[str, np.ndarray]:
    """The arrays that pgmax_loopy.py or pgmax_tree.py saves."""
    given, returned = scratch_folder() / "problem.npz", scratch_folder() / "result.npz"
    np.savez(given, **problem)
    subprocess.run([python, Path(__file__).with_name(f"pgmax_{kind}.py"), given, returned], check=True)
    with np.load(returned) as result:
        return dict(result)
