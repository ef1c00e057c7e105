"""Exact max-sum on a tree whose labels may only narrow from parent to child.

    score(y) = Σ_i unary[i, y_i] + Σ_(i > 0) agreement[i, y_i] · [y_i = y_parent(i)]

A child keeps its parent's label or takes a narrower one. Every other pair is forbidden (eq. 5 of
McAuley et al., 2009) and is never visited, so a message costs O(allowed pairs) rather than O(L²).
"""

import numpy as np

from labelfield.errors import InputError
from labelfield.runtime.compiled import kernel


def max_sum(
    unary: np.ndarray, agreement: np.ndarray, parents: np.ndarray, narrower: np.ndarray
) -> np.ndarray:
    """The best labelling of each of B trees that share one shape, as (B, N) int32.

    unary: (B, N, L) scores; −inf rules a label out.
    agreement: (B, N, L), or anything that broadcasts to it; the root's entries are not read.
    parents: (N,) each node's parent, which comes before it; node 0 is the root.
    narrower: (L, L) bool; `narrower[a, b]` lets a parent labelled `a` have a child labelled `b`.
    """
    unary, parents, narrower = np.asarray(unary), np.asarray(parents), np.asarray(narrower, bool)
    if unary.ndim != 3 or 0 in unary.shape[1:]:
        raise InputError(f"unary: expected trees x nodes x labels, got shape {unary.shape}")
    _, nodes, labels = unary.shape
    if parents.shape != (nodes,) or np.any((parents[1:] < 0) | (parents[1:] >= np.arange(1, nodes))):
        raise InputError(f"parents: expected {nodes} entries, each node after its parent")
    if narrower.shape != (labels, labels) or narrower.diagonal().any():
        raise InputError(f"narrower: expected {labels} x {labels} booleans with a false diagonal")
    if np.shape(agreement) != unary.shape:
        agreement = np.broadcast_to(agreement, unary.shape).copy()

    broad, narrow = np.nonzero(narrower[:, 1:])
    return _decode(
        np.ascontiguousarray(unary, np.float32),
        np.ascontiguousarray(agreement, np.float32),
        parents.astype(np.uint32),
        np.where(narrower[:, 0], 0, -np.inf).astype(np.float32),
        np.unique(broad).astype(np.uint32),
        np.searchsorted(broad, np.arange(labels + 1)).astype(np.uint32),
        (narrow + 1).astype(np.uint32),
    )


@kernel
def _decode(
    unary: np.ndarray,
    agreement: np.ndarray,
    parents: np.ndarray,
    to_first: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
) -> np.ndarray:
    """Label 0 is below most labels, so it gets a vectorised pass: `to_first` is 0 where it is allowed.

    The other labels below `a` are `members[starts[a]:starts[a + 1]]`; only `groups` have any.
    """
    trees, nodes, labels = unary.shape
    best = np.empty((trees, nodes), np.int32)
    belief = np.empty((nodes, labels), np.float32)
    message = np.empty(labels, np.float32)
    for t in range(trees):
        for i in range(nodes):
            for a in range(labels):
                belief[i, a] = unary[t, i, a]

        for i in range(nodes - 1, 0, -1):
            first = belief[i, 0]
            for a in range(labels):
                message[a] = max(belief[i, a] + agreement[t, i, a], first + to_first[a])
            for group in groups:
                peak = message[group]
                for m in range(starts[group], starts[group + 1]):
                    peak = max(peak, belief[i, members[m]])
                message[group] = peak
            parent = parents[i]
            for a in range(labels):
                belief[parent, a] += message[a]

        # Each child is chosen given its parent's label, so ties cannot break the hierarchy.
        best[t, 0] = np.argmax(belief[0])
        for i in range(1, nodes):
            above = choice = best[t, parents[i]]
            peak = belief[i, above] + agreement[t, i, above]
            if belief[i, 0] + to_first[above] > peak:
                peak, choice = belief[i, 0], 0
            for m in range(starts[above], starts[above + 1]):
                if belief[i, members[m]] > peak:
                    peak, choice = belief[i, members[m]], members[m]
            best[t, i] = choice
    return best
