"""NumPy's .npy files, mapped into memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.images.arrays import from_mapped, lazy_stack
from labelfield.images.layout import unnamed_layout
from labelfield.images.source import Stack


def map_npy(path: Path) -> Callable[[], np.ndarray]:
    """A function, which can be pickled, that maps a .npy file into memory."""
    return partial(np.load, path.absolute(), mmap_mode="r")


def open_npy(path: Path, axes: str | None) -> Stack:
    load = map_npy(path)
    array = load()
    return lazy_stack(path, from_mapped(load), array.dtype, unnamed_layout(path, array.shape, axes))
