"""The table of objects: a row for each, in an image or in a volume."""

import math

import numpy as np

from labelfield.classes import Classes
from labelfield.images.source import ImageSource
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import cut_tiles
from labelfield.outputs.borders import add_borders
from labelfield.outputs.depths import raise_depths
from labelfield.outputs.objects import Objects
from labelfield.outputs.shapes import measure_shapes

Table = dict[str, np.ndarray]
"""Columns of one length, by name, as `pandas.DataFrame` takes them."""

_TILE_SIDES = {2: 1024, 3: 128}


def spacing_of(image: ImageSource) -> Spacing:
    """The size of an image's pixels, which are the unit unless their size is known along every axis."""
    spacing, ndim = image.spacing, len(image.grid)
    return spacing if spacing is not None and len(spacing.sizes) == ndim else Spacing((1.0,) * ndim, "px")


def measure_objects(objects: Objects, classes: Classes, image: ImageSource, confidence: ImageSource) -> Table:
    """The columns of objects.csv from `number` on. `confidence` is the probability of each pixel's class."""
    (sides, unit), ndim, count = spacing_of(image), len(image.grid), len(objects.sizes)
    shapes = measure_shapes(objects.runs, sides)
    borders, depths, sums = np.zeros(count + 1), np.zeros(count + 1), np.zeros((1 + image.bands, count + 1))
    for core, _ in cut_tiles(image.grid, _TILE_SIDES[ndim]):
        numbers = objects.runs.read(core)
        inside = numbers > 0
        add_borders(objects.runs, core, sides, borders)
        if inside.any():
            owners = numbers[inside]
            raise_depths(objects.runs, core, sides, shapes.narrowest[owners - 1].max(), depths)
            bands = (band for source in (confidence, image) for band in np.moveaxis(source.read(core), -1, 0))
            for total, band in zip(sums, bands, strict=True):
                np.add.at(total, owners, band[inside].astype(np.float64))

    means, sizes = sums[:, 1:] / objects.sizes, objects.sizes * math.prod(sides)
    # A depth runs from centre to centre, so twice it can be a pixel more than the object is wide.
    thickness = np.where(np.isinf(depths[1:]), np.nan, np.minimum(2 * depths[1:], shapes.narrowest))

    def along_axes(pattern: str, values: np.ndarray) -> Table:
        return dict(zip(map(pattern.format, "zyx"[-ndim:]), values.T, strict=True))

    axes = ("major", "minor") if ndim == 2 else ("major", "middle", "minor")
    return {
        "number": np.arange(1, count + 1),
        "class": np.array(classes.names, object)[objects.labels],
        "confidence": means[0],
        "pixels": objects.sizes,
        "unit": np.full(count, unit, object),
        "area" if ndim == 2 else "volume": sizes,
        "perimeter" if ndim == 2 else "surface": borders[1:],
        "equivalent_diameter": (2 * ndim * sizes / math.pi) ** (1 / ndim),
        "feret_diameter_max": shapes.longest,
        **({"feret_diameter_min": shapes.narrowest} if ndim == 2 else {}),
        **{f"axis_{name}_length": lengths for name, lengths in zip(axes, shapes.axes.T, strict=True)},
        "thickness": thickness,
        **along_axes("centroid_{}", shapes.centroids),
        **along_axes("box_start_{}", shapes.starts),
        **along_axes("box_stop_{}", shapes.stops),
        "touches_edge": ((shapes.starts == 0) | (shapes.stops == image.grid)).any(axis=1),
        **{f"intensity_mean_{band}": mean for band, mean in enumerate(means[1:])},
    }
