"""Open an image file or array as a source."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from labelfield.data.source import ArraySource, ImageSource

ImageLike = ImageSource | np.ndarray | str | os.PathLike[str]


def open_image(image: ImageLike, name: str = "image") -> ImageSource:
    """The source for a file or an array. `name` is what messages call an array."""
    if isinstance(image, ImageSource):
        return image
    if isinstance(image, str | os.PathLike):
        source = ArraySource(np.array(Image.open(image)), str(image))
        source.path = Path(image)
        return source
    return ArraySource(np.asarray(image), name)
