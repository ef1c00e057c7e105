"""Small data sets for the readers' tests, written from a dictionary of paths and contents."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from labelfield import InputError, load_dataset
from labelfield.errors import with_flags

HEIGHT, WIDTH = 24, 32


def photo(seed=0, height=HEIGHT, width=WIDTH):
    return np.random.default_rng(seed).integers(1, 256, (height, width, 3), np.uint8)


def stripes(*values, dtype=np.uint8):
    """A mask of upright stripes, one for each value or colour."""
    columns = np.array(values, dtype)[np.arange(WIDTH) * len(values) // WIDTH]
    return np.stack([columns] * HEIGHT)


def indexed(mask, colours):
    picture = Image.fromarray(mask)
    picture.putpalette(np.array(colours, np.uint8).tobytes().ljust(768, b"\0"))
    return picture


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray) and path.suffix == ".tif":
            tifffile.imwrite(path, content)
        elif isinstance(content, np.ndarray | Image.Image):
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)
        else:
            text = json.dumps(content) if isinstance(content, dict | list) else content
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def named(dataset, index=0):
    """A sample's mask as class names, with "" where it is unlabelled."""
    names = dataset.classes.names
    return np.array([*names, *[""] * (256 - len(names))])[dataset.samples[index].read_mask()]


def stripe_names(dataset, count, index=0):
    return named(dataset, index)[0, (np.arange(count) * WIDTH + WIDTH // 2) // count].tolist()


def extent(mask):
    """Left, top, right and bottom."""
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        load_dataset(path, **options)
    return with_flags(str(caught.value))
