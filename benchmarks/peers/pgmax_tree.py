"""PGMax's side of speed/tree.py, run by an interpreter that has pgmax 0.6.1 and jax 0.4.30.

usage: pgmax_tree.py PROBLEM.npz RESULT.npz
"""

import sys
import timeit
from functools import partial

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup


def main(problem_path, result_path):
    problem = np.load(problem_path)
    _, nodes, labels = problem["unary"].shape
    pairs = np.argwhere(problem["narrower"] | np.eye(labels, dtype=bool))
    variables = vgroup.NDVarArray(num_states=labels, shape=(nodes,))
    edges = fgroup.EnumFactorGroup(
        variables_for_factors=[
            [variables[int(problem["parents"][i])], variables[i]] for i in range(1, nodes)
        ],
        factor_configs=pairs,
    )
    graph = fgraph.FactorGraph(variable_groups=variables)
    graph.add_factors(edges)
    inferer = infer.build_inferer(graph.bp_state, backend="bp")

    def decode(unary, potentials):
        arrays = inferer.init(evidence_updates={variables: unary}, log_potentials_updates={edges: potentials})
        arrays = inferer.run(arrays, num_iters=int(problem["sweeps"]), damping=0.0, temperature=0.0)
        return infer.decode_map_states(inferer.get_beliefs(arrays))[variables]

    potentials = problem["agreement"][:, 1:, pairs[:, 1]] * (pairs[:, 0] == pairs[:, 1])
    batch = jax.device_put((problem["unary"], potentials))
    # Trees may go side by side or one after another; the quicker counts. Compiling is not timed.
    ways = jax.jit(jax.vmap(decode)), jax.jit(lambda *batch: jax.lax.map(lambda one: decode(*one), batch))

    def run(way):
        return way(*batch).block_until_ready()

    found = [np.asarray(run(way)) for way in ways]
    seconds = [min(timeit.repeat(partial(run, way), number=1, repeat=5)) for way in ways]
    np.savez(result_path, labels=found[np.argmin(seconds)], seconds=min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
