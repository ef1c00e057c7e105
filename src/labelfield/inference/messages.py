"""Sum-product message passing, vectorised across edges.

An edge's matrix is its set's off-diagonal part times one scalar plus its set's diagonal times another, so
a sweep needs no exp or log. Arrays are labels x messages. Nodes are sorted by falling degree and the d-th
messages into all nodes lie side by side (the jagged diagonal format of sparse matrices), which makes every
step a loop over contiguous memory, except the one that delivers each message to the far end of its edge.
"""

from typing import NamedTuple

import numpy as np

from labelfield.inference.potentials import EdgeSet, Potentials
from labelfield.runtime.compiled import kernel

_BLOCK = 256  # Messages computed at a time, to stay in the first-level cache.
_SINGLE_PRECISION_RANGE = 30  # An edge whose log potentials differ by more needs float64.
_LEAST_PRODUCT = 1e-300


class Factors(NamedTuple):
    """An edge set as exp(log_scale) · (differ · off_diagonal + same · diag(diagonal)), no part above 1."""

    off_diagonal: np.ndarray
    diagonal: np.ndarray
    differ: np.ndarray
    same: np.ndarray
    log_scale: np.ndarray

    @classmethod
    def of(cls, edges: EdgeSet) -> Factors:
        theta = edges.theta.astype(np.float64)
        diagonal = theta.diagonal().copy()
        np.fill_diagonal(theta, theta.min())
        log_same, log_differ = edges.potts_weight + diagonal.max(), theta.max()
        odds = log_same - log_differ
        off_diagonal = np.exp(theta - log_differ)
        np.fill_diagonal(off_diagonal, 0)
        differ, same = np.exp(np.minimum(-odds, 0)), np.exp(np.minimum(odds, 0))
        return cls(
            off_diagonal, np.exp(diagonal - diagonal.max()), differ, same, np.maximum(log_same, log_differ)
        )


class Messages(NamedTuple):
    """The state after the last sweep."""

    marginals: np.ndarray
    """(N, L)."""
    arriving: np.ndarray
    """(L, places): the messages, each summing to 1."""
    places: np.ndarray
    """(edges of all sets, 2): the column of `arriving` that each end of each edge receives."""
    factors: list[Factors]


def pass_messages(potentials: Potentials, sweeps: int, tol: float) -> Messages:
    """Update all messages at once, `sweeps` times or until none moves by `tol`."""
    unary, edge_sets = potentials
    nodes, labels = unary.shape
    edge_sets = edge_sets or (EdgeSet(np.empty((0, 2), np.int32), np.zeros((labels, labels)), np.empty(0)),)
    factors = [Factors.of(edges) for edges in edge_sets]
    real = np.float32 if max(map(_log_range, edge_sets)) < _SINGLE_PRECISION_RANGE else np.float64

    # A lane is the messages that go through one matrix: a set, or one direction of it if that matters.
    matrices: list[np.ndarray] = []
    lanes = []
    for edges, factor in zip(edge_sets, factors, strict=True):
        matrix = factor.off_diagonal + np.diag(factor.diagonal)
        directed = not np.array_equal(matrix, matrix.T)
        lanes.append(np.full(edges.pairs.shape, len(matrices), np.int32))
        lanes[-1][:, 1] += directed
        matrices += [matrix, matrix.T] if directed else [matrix]
    pairs = np.concatenate([edges.pairs for edges in edge_sets], dtype=np.int32)
    order = np.argsort(-np.bincount(pairs.ravel(), minlength=nodes), kind="stable")
    position = np.empty(nodes, np.int32)
    position[order] = np.arange(nodes)
    places, runs, lane_starts, opposite = _lay_out(
        position[pairs], np.concatenate(lanes), nodes, len(matrices)
    )

    weights = np.zeros(
        (2, len(opposite)), real
    )  # Gaps in the layout keep zero, and so send uniform messages.
    weights[0, places.T] = np.concatenate([factor.differ for factor in factors])
    weights[1, places.T] = np.concatenate([factor.same for factor in factors])
    evidence = np.ascontiguousarray(unary[order].T, np.float64)
    evidence = np.exp(evidence - evidence.max(axis=0))
    # Products of two numbers above this floor are never denormal.
    floor = real(10 * np.sqrt(np.finfo(real).tiny))
    beliefs, arriving = _sweep(
        evidence,
        np.array(matrices, real),
        weights,
        runs,
        lane_starts,
        opposite,
        floor,
        int(sweeps),
        float(tol),
    )
    return Messages(beliefs.T[position], arriving, places, factors)


def _log_range(edges: EdgeSet) -> float:
    return float(np.ptp(edges.theta)) + float(np.abs(edges.potts_weight).max(initial=0))


@kernel
def _lay_out(
    pairs: np.ndarray, lanes: np.ndarray, nodes: int, lane_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Give each end of each edge a place, in runs that hold one message for each of the first so many nodes.

    Returns the places, where the runs start, where the lanes start, and for each place that of the far end.
    """
    degrees = np.zeros((lane_count, nodes), np.int64)
    places = np.empty(pairs.shape, np.int64)
    for edge in range(len(pairs)):
        for end in range(2):
            places[edge, end] = degrees[lanes[edge, end], pairs[edge, end]]
            degrees[lanes[edge, end], pairs[edge, end]] += 1

    runs = np.zeros(2 * len(pairs) + 1, np.int64)
    first_runs = np.zeros(lane_count, np.int64)
    lane_starts = np.zeros(lane_count + 1, np.int64)
    run = 0
    for lane in range(lane_count):
        first_runs[lane] = run
        length = nodes
        while length > 0:
            if degrees[lane, length - 1] > run - first_runs[lane]:
                runs[run + 1] = runs[run] + length
                run += 1
            else:
                length -= 1
        lane_starts[lane + 1] = runs[run]

    opposite = np.empty(runs[run], np.uint32)
    for place in range(len(opposite)):
        opposite[place] = place
    for edge in range(len(pairs)):
        for end in range(2):
            places[edge, end] = runs[first_runs[lanes[edge, end]] + places[edge, end]] + pairs[edge, end]
        opposite[places[edge, 0]], opposite[places[edge, 1]] = places[edge, 1], places[edge, 0]
    return places, runs[: run + 1], lane_starts, opposite


@kernel
def _sweep(
    evidence: np.ndarray,
    matrices: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    lane_starts: np.ndarray,
    opposite: np.ndarray,
    floor: np.floating,
    sweeps: int,
    tol: float,
) -> tuple[np.ndarray, np.ndarray]:
    labels = len(evidence)
    arriving = np.full((labels, len(opposite)), 1 / labels, weights.dtype)
    leaving = np.empty_like(arriving)
    products = np.empty_like(evidence)
    beliefs = np.empty(evidence.shape, weights.dtype)
    _believe(evidence, arriving, runs, floor, products, beliefs)
    for _ in range(sweeps):
        _divide_out(beliefs, arriving, runs, floor, leaving)
        for lane in range(len(matrices)):
            _send(leaving, matrices[lane], weights, lane_starts[lane], lane_starts[lane + 1], floor)
        settled = _deliver(leaving, opposite, arriving, tol)
        _believe(evidence, arriving, runs, floor, products, beliefs)
        if settled:
            break
    return beliefs, arriving


@kernel
def _believe(
    evidence: np.ndarray,
    arriving: np.ndarray,
    runs: np.ndarray,
    floor: np.floating,
    products: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """Multiply each node's evidence by its messages, in float64 and rescaling: they may be many."""
    labels, nodes = evidence.shape
    totals, scales = np.zeros(nodes), np.empty(nodes)
    for k in range(labels):
        for i in range(nodes):
            products[k, i] = evidence[k, i]
            totals[i] += evidence[k, i]
    for run in range(len(runs) - 1):
        length = runs[run + 1] - runs[run]
        for i in range(length):
            scales[i], totals[i] = 1 / totals[i], 0
        for k in range(labels):
            product, own, message = products[k], evidence[k], arriving[k, runs[run] :]
            for i in range(length):
                product[i] = product[i] * scales[i] * message[i] + min(own[i], _LEAST_PRODUCT)
                totals[i] += product[i]
    for i in range(nodes):
        scales[i] = 1 / totals[i]
    for k in range(labels):
        for i in range(nodes):
            beliefs[k, i] = products[k, i] * scales[i] + floor * floor


@kernel
def _divide_out(
    beliefs: np.ndarray, arriving: np.ndarray, runs: np.ndarray, floor: np.floating, cavities: np.ndarray
) -> None:
    """What each node believes without the word of each neighbour."""
    for k in range(len(beliefs)):
        for run in range(len(runs) - 1):
            belief, message, cavity = beliefs[k], arriving[k, runs[run] :], cavities[k, runs[run] :]
            for i in range(runs[run + 1] - runs[run]):
                cavity[i] = belief[i] / message[i] + floor


@kernel
def _send(
    cavities: np.ndarray, matrix: np.ndarray, weights: np.ndarray, start: int, stop: int, floor: np.floating
) -> None:
    """Turn one lane's cavities into messages, in place."""
    labels = len(matrix)
    sums = np.empty((labels, _BLOCK), cavities.dtype)
    totals = np.empty(_BLOCK, cavities.dtype)
    for first in range(start, stop, _BLOCK):
        length = min(_BLOCK, stop - first)
        differ, same = weights[0, first:], weights[1, first:]
        totals[:] = 0
        for to in range(labels):
            row = sums[to]
            _mix_others(cavities, first, length, matrix[:, to], to, row)
            entry, cavity = matrix[to, to], cavities[to, first:]
            for i in range(length):
                row[i] = differ[i] * row[i] + same[i] * entry * cavity[i] + floor * floor
                totals[i] += row[i]
        for to in range(labels):
            row, message = sums[to], cavities[to, first:]
            for i in range(length):
                message[i] = row[i] / totals[i] + floor


@kernel
def _mix_others(
    cavities: np.ndarray, first: int, length: int, entries: np.ndarray, skipped: int, row: np.ndarray
) -> None:
    """row = Σ entries[k] · cavities[k] over all k but one; three at a time, as stores are the bottleneck."""
    row[:] = 0
    others = len(entries) - 1
    for n in range(0, others - 2, 3):
        a, b, c = n + (n >= skipped), n + 1 + (n + 1 >= skipped), n + 2 + (n + 2 >= skipped)
        x, y, z = cavities[a, first:], cavities[b, first:], cavities[c, first:]
        u, v, w = entries[a], entries[b], entries[c]
        for i in range(length):
            row[i] += u * x[i] + v * y[i] + w * z[i]
    for n in range(others - others % 3, others):
        x, u = cavities[n + (n >= skipped), first:], entries[n + (n >= skipped)]
        for i in range(length):
            row[i] += u * x[i]


@kernel
def _deliver(leaving: np.ndarray, opposite: np.ndarray, arriving: np.ndarray, tol: float) -> bool:
    """Move messages to the far ends of their edges, and tell whether all moved by less than `tol`."""
    settled = tol > 0
    for k in range(len(leaving)):
        new, old = leaving[k], arriving[k]
        place = 0
        # Relative change, since strong evidence can make a tiny entry of a message decisive.
        while settled and place < len(old):
            settled = abs(new[opposite[place]] - old[place]) < tol * old[place]
            place += 1
        for place in range(len(old)):
            old[place] = new[opposite[place]]
    return settled
