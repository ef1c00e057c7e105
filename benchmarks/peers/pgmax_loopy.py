"""PGMax's side of speed/loopy.py, run by an interpreter that has pgmax 0.6.1 and jax 0.4.30.

usage: pgmax_loopy.py PROBLEM.npz RESULT.npz
"""

import sys
import timeit

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup


def main(problem_path, result_path):
    problem = np.load(problem_path)
    log_unary, boundary = problem["log_unary"], problem["boundary"][:, None, None]
    nodes, labels = log_unary.shape
    variables = vgroup.NDVarArray(num_states=labels, shape=(nodes,))
    graph = fgraph.FactorGraph(variable_groups=variables)
    graph.add_factors(
        fgroup.PairwiseFactorGroup(
            variables_for_factors=[[variables[i], variables[j]] for i, j in problem["edges"].tolist()],
            log_potential_matrix=problem["theta"] + np.log(np.where(np.eye(labels), 1 - boundary, boundary)),
        )
    )
    inferer = infer.build_inferer(graph.bp_state, backend="bp")
    start = inferer.init(evidence_updates={variables: log_unary})

    @jax.jit
    def marginals(arrays):
        arrays = inferer.run(arrays, num_iters=int(problem["sweeps"]), damping=0.0, temperature=1.0)
        return infer.get_marginals(inferer.get_beliefs(arrays))[variables]

    result = np.asarray(marginals(start))  # Neither building the graph nor compiling is timed.
    seconds = min(timeit.repeat(lambda: marginals(start).block_until_ready(), number=1, repeat=5))
    np.savez(result_path, marginals=result, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
