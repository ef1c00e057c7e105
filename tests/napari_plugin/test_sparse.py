import numpy as np
import pytest

from labelfield.napari.sparse import SparseArray


def random_key(shape, rng):
    if rng.random() < 0.2:
        return tuple(rng.integers(length, size=5) for length in shape)
    key = [
        int(rng.integers(-length, length))
        if rng.random() < 0.3
        else slice(*rng.integers(length + 9, size=2).tolist(), int(rng.choice([1, 1, 3, -2])))
        for length in shape
    ]
    return tuple(key) if rng.random() < 0.8 else (..., key[-1]) if rng.random() < 0.5 else key[0]


@pytest.mark.parametrize("shape", [(300, 520), (20, 70, 130), (2, 18, 9, 70)])
def test_a_sparse_array_behaves_as_numpy_s_and_its_copies_stay_as_they_were(shape):
    rng, dense, sparse = np.random.default_rng(0), np.zeros(shape, np.uint8), SparseArray(shape, np.uint8)
    for _ in range(60):
        before, copy, key, other = (
            dense.copy(),
            SparseArray.copy_of(sparse),
            *(random_key(shape, rng) for _ in "ab"),
        )
        dense[key] = sparse[key] = rng.integers(3)
        assert np.array_equal(sparse[other], dense[other]) and np.array_equal(copy, before)
        assert (sparse.any(), sparse.max()) == (dense.any(), dense.max())
    for box in sparse.boxes():
        dense[box.slices] = 0
    assert sparse.any() and not dense.any()
