"""PNG files."""

from pathlib import Path

import numpy as np
from PIL import Image


def write_png(path: Path, pixels: np.ndarray, colours: np.ndarray | None = None) -> None:
    """Write grey or RGB pixels, or uint8 indices into `colours` (N, 3)."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if colours is not None:
        # With a shorter palette Pillow would pack the indices into fewer bits, and lose 255.
        picture.putpalette(colours.astype(np.uint8).tobytes().ljust(3 * 256, b"\0"))
    picture.save(path, "PNG", compress_level=2)
