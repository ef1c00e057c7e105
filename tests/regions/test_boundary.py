import numpy as np
import pytest

from labelfield.regions.boundary import half_disc_gradients
from labelfield.regions.graph import adjacency


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_gradients_are_the_chi_squared_distances_across_each_border(turn):
    rows, columns = np.indices((24, 36))
    stripes = np.ascontiguousarray(turn(columns // 12), np.int32)
    step = columns >= 12
    half_mixed = (columns >= 24) & (rows % 2 == 0)
    along = rows >= 12
    codes = np.array([turn(plane) for plane in (step, half_mixed, along)], np.uint8)
    cues = half_disc_gradients(codes, stripes, adjacency(stripes)).reshape(2, -1, 3)
    # Between histograms (1, 0) and (½, ½), χ² = ½ (¼ / 1½ + ¼ / ½) = ⅓.
    for by_radius in cues.transpose(1, 0, 2):
        np.testing.assert_allclose(by_radius, [[1, 0, 0], [0, 1 / 3, 0]], atol=0.02)
