"""The 32 pixel features of He et al. (2006, section 5.1), as planes of features x height x width.

Lab colour (3), differences of Gaussians (3), even and odd filters at 3 scales and 4 orientations (24) and
position (2). The oriented pairs are a Gaussian's second derivative and its Hilbert transform, steered from
separable bases (Freeman and Adelson, 1991). Bands other than the three colours follow as further planes.
"""

import cv2
import numpy as np

COLOUR, ORIENTED = slice(0, 3), slice(6, 30)
SCALES, SURROUND = (0.7, 1.7, 4.0), 2.0
"""The three Gaussians' deviations in pixels, and how many times wider the surround of each is."""
_COS, _SIN = np.cos(np.arange(4) * np.pi / 4), np.sin(np.arange(4) * np.pi / 4)
_STEER_EVEN = np.stack([_COS**2, 2 * _COS * _SIN, _SIN**2], axis=1, dtype=np.float32)
_STEER_ODD = np.stack([_COS**3, 3 * _COS**2 * _SIN, 3 * _COS * _SIN**2, _SIN**3], axis=1, dtype=np.float32)


def lab_colours(rgb: np.ndarray) -> np.ndarray:
    """CIE Lab over 100, as float32, of an 8-bit sRGB picture."""
    return cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab) * np.float32(0.01)


def pixel_features(
    lab: np.ndarray, other_bands: np.ndarray, scales: tuple[float, ...] = SCALES, surround: float = SURROUND
) -> np.ndarray:
    """(32 + B, H, W) float32 features of `lab` (H, W, 3) and `other_bands` (H, W, B); B may be 0."""
    height, width, _ = lab.shape
    lightness = np.ascontiguousarray(lab[..., 0])
    blobs = [_blur(lightness, scale) - _blur(lightness, surround * scale) for scale in scales]
    oriented = [responses for scale in scales for responses in _quadrature_pairs(lightness, scale)]
    position = (np.indices((height, width)) + 0.5) / np.reshape((height, width), (2, 1, 1))
    planes = [lab.transpose(2, 0, 1), np.array(blobs), *oriented, position, other_bands.transpose(2, 0, 1)]
    return np.concatenate(planes, out=np.empty((32 + other_bands.shape[2], height, width), np.float32))


def _blur(plane: np.ndarray, scale: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), scale, borderType=cv2.BORDER_REFLECT)


def _quadrature_pairs(plane: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The even and the odd responses, each (4, H, W)."""
    reach = int(np.ceil(4 * scale))
    t = np.arange(-reach, reach + 1) / (scale * np.sqrt(2))
    bell = np.exp(-t * t) / np.exp(-t * t).sum()
    curve = 2 * (t * t - bell @ (t * t)) * bell  # Sums to zero, so that flat regions give no response.
    slope, twist, shoulder = t * bell, (t**3 - 2.254 * t) * bell, (t * t - 0.7515) * bell

    def steered(weights: np.ndarray, *bases: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        responses = [cv2.sepFilter2D(plane, -1, x, y, borderType=cv2.BORDER_REFLECT) for x, y in bases]
        return np.tensordot(weights, np.array(responses), 1)

    even = steered(_STEER_EVEN, (curve, bell), (2 * slope, slope), (bell, curve))
    return even, steered(_STEER_ODD, (twist, bell), (shoulder, slope), (slope, shoulder), (bell, twist))
