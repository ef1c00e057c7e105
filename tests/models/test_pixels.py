import numpy as np

from labelfield.models.mixture.decoder.blend import lone_pixels


def test_lone_pixels_join_a_neighbour_and_a_diagonal_line_stays():
    expected = np.eye(9, dtype=np.uint8)
    expected[:3, 5:] = 2
    labels = expected.copy()
    labels[6, 2], labels[3, 7] = 2, 1
    specks, neighbours = map(tuple, lone_pixels(labels, *np.indices(labels.shape).reshape(2, -1)))
    labels[specks] = labels[neighbours]
    np.testing.assert_array_equal(labels, expected)
