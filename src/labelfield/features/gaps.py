"""Fill the pixels that hold no measurement, so that filters and tokens see no edge along them."""

import cv2
import numpy as np


def fill_gaps(pixels: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    """Replace each of the (H, W, bands) `pixels` that is `missing` by its mirror image across the gap's rim.

    A mirror keeps the texture, which a smear would lose. Where that pixel is missing too, the rim stands in.
    """
    if missing is None or missing.all() or not missing.any():
        return pixels
    # OpenCV numbers the measured pixels from 1, in the order of their rows.
    _, nearest = cv2.distanceTransformWithLabels(
        missing.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    gaps, (height, width) = np.flatnonzero(missing), missing.shape
    rims = np.flatnonzero(~missing)[nearest.take(gaps).astype(np.intp) - 1]
    rows = 2 * (rims // width) - gaps // width
    columns = 2 * rims - gaps - rows * width
    mirrored = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
    sources = np.arange(missing.size)
    sources[gaps] = np.where(missing.take(mirrored), rims, mirrored)
    return pixels.reshape(missing.size, -1).take(sources, axis=0).reshape(pixels.shape)
