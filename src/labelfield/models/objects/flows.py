"""The flow that a network learns: inside each object, the direction away from its outline.

Flows are those of Cellpose (Stringer et al., 2021). As in Omnipose (Cutler et al., 2022) they climb the
distance from the outline, so they end on an object's skeleton, and rods and rings have them as discs do.
"""

import numpy as np
import scipy

_LEAST_BLUR, _BLUR_PER_DEPTH = 0.7, 0.2
"""The distance is blurred by a share of its greatest value, so that a ragged outline leaves no ridges."""
_FULL_SLOPE = 0.5
"""On gentler slopes, which lie near the skeleton, the flow is shorter than one."""


def flows_of(objects: np.ndarray) -> np.ndarray:
    """(*grid, axes) float32: the flow in an image or a volume of object numbers. It is zero outside them."""
    flows = np.zeros((*objects.shape, objects.ndim), np.float32)
    for number, box in enumerate(scipy.ndimage.find_objects(objects), 1):
        if box is None:
            continue
        inside = objects[box] == number
        padded = np.pad(inside, 1)
        depths = scipy.ndimage.distance_transform_edt(padded)
        blur = max(_LEAST_BLUR, _BLUR_PER_DEPTH * depths.max())
        smooth = scipy.ndimage.gaussian_filter(depths, blur, mode="constant", truncate=3)
        slopes = np.stack(np.gradient(smooth), axis=-1)[padded]
        flows[box][inside] = slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), _FULL_SLOPE)
    return flows
