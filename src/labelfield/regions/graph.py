"""Which superpixels touch, and where."""

from typing import NamedTuple

import numpy as np

from labelfield.runtime.compiled import kernel


class Adjacency(NamedTuple):
    """A contact is two pixels, side by side or one above the other, in different superpixels."""

    pairs: np.ndarray
    """(E, 2) int32: each pair of touching superpixels once, the lower number first."""
    contacts: np.ndarray
    """(K,): the flat index of each contact's upper or left pixel."""
    edge_of_contact: np.ndarray
    """(K,): the row of `pairs` that each contact belongs to."""

    @property
    def lengths(self) -> np.ndarray:
        """(E,): the length of each shared border, in contacts."""
        return np.bincount(self.edge_of_contact, minlength=len(self.pairs))


def adjacency(superpixels: np.ndarray) -> Adjacency:
    """The neighbourhood graph of (H, W) superpixel numbers."""
    width, count = superpixels.shape[1], int(superpixels.max()) + 1
    flat = superpixels.ravel()
    beside = np.flatnonzero(flat[:-1] != flat[1:])
    beside = beside[beside % width != width - 1]
    above = np.flatnonzero(flat[:-width] != flat[width:])
    first, second = np.concatenate([beside, above]), np.concatenate([beside + 1, above + width])
    one, other = flat[first].astype(np.int64), flat[second]
    keys, edge_of_contact = np.unique_inverse(np.minimum(one, other) * count + np.maximum(one, other))
    pairs = np.stack(np.divmod(keys, count), axis=1).astype(np.int32)
    return Adjacency(pairs, first, edge_of_contact)


@kernel
def components(pairs: np.ndarray, nodes: int) -> np.ndarray:
    """Number the connected components of a graph in the order of their first nodes, by union-find."""
    parents = np.arange(nodes).astype(np.int32)
    for one, other in pairs:
        while parents[one] != parents[other]:
            if parents[one] < parents[other]:
                one, other = other, one
            above = parents[one]
            parents[one] = parents[other]
            one = above
    count = 0
    for node in range(nodes):  # A parent comes before its children, so it is numbered already.
        is_root = parents[node] == node
        parents[node] = count if is_root else parents[parents[node]]
        count += is_root
    return parents
