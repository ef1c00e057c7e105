from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from labelfield.regions.graph import adjacency, components


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (6, 7)])
def test_adjacency_counts_every_contact(shape):
    superpixels = np.random.default_rng(0).integers(6, size=shape, dtype=np.int32)
    expected = Counter(
        (min(a, b), max(a, b)) for line in [*superpixels, *superpixels.T] for a, b in pairwise(line) if a != b
    )
    graph = adjacency(superpixels)
    assert dict(zip(map(tuple, graph.pairs), graph.lengths, strict=True)) == expected


@pytest.mark.parametrize("edges", [0, 20, 45, 200])
def test_components_equal_scipys(edges):
    pairs = np.random.default_rng(edges).integers(60, size=(edges, 2), dtype=np.int32)
    _, expected = connected_components(coo_array((np.ones(edges), pairs.T), shape=(60, 60)), directed=False)
    np.testing.assert_array_equal(components(pairs, 60), expected)
