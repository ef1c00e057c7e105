import numpy as np
import pytest
from sklearn.metrics import rand_score

from labelfield.regions.segments import connected_segments, pair_agreement


def test_a_segment_is_a_connected_run_of_one_label():
    labels = np.uint8([[0, 1, 0], [0, 255, 1], [0, 0, 1]])
    np.testing.assert_array_equal(connected_segments(labels), [[0, 1, 2], [0, 3, 4], [0, 0, 4]])


@pytest.mark.parametrize("pixels", [1, 2, 500])
def test_pair_agreement_is_the_rand_index(pixels):
    first, second = np.random.default_rng(pixels).integers((4, 9), size=(pixels, 2)).T
    assert pair_agreement(first, second) == pytest.approx(rand_score(first, second))
