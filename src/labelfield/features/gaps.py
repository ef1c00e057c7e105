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
    rims = np.argwhere(~missing)[nearest[missing] - 1]
    mirrored = np.clip(2 * rims - np.argwhere(missing), 0, np.subtract(missing.shape, 1))
    sources = np.where(missing[tuple(mirrored.T)][:, None], rims, mirrored)
    filled = pixels.copy()
    filled[missing] = pixels[tuple(sources.T)]
    return filled
