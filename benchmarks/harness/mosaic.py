"""Large images and many images, made from squares of a small data set's images."""

import shutil
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import rasterio
import tifffile

from benchmarks.harness.sets import DataSet, read, write_mask
from labelfield.images.georeference import Georeference
from labelfield.images.opening import open_image
from labelfield.outputs.tiff import geotiff_tags

_LONGEST_SIDE = 512
_ANYWHERE = Georeference(rasterio.CRS.from_epsg(32633), rasterio.Affine(1, 0, 500_000, 0, -1, 6_000_000))


class Tiles:
    """The images and masks of one split, cut into equal squares."""

    def __init__(self, data: DataSet, split: str) -> None:
        paths = data.images(split)
        masks = data.true_masks(paths)
        # The side of a TIFF's tile is a multiple of 16.
        self.side = side = min(_LONGEST_SIDE, *(min(mask.shape) // 16 * 16 for mask in masks))
        self.data, self.geo_tags = data, geotiff_tags(open_image(paths[0]).georeference or _ANYWHERE)
        self.pairs = [
            tuple(layer[y : y + side, x : x + side] for layer in (np.atleast_3d(image), mask))
            for image, mask in zip(map(read, paths), masks, strict=True)
            for y, x in product(*(range(0, length - side + 1, side) for length in mask.shape))
        ]

    def endless(self, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Shuffled rounds of the tiles, half of them mirrored. No two are equal, so no cache can help."""
        rng = np.random.default_rng(seed)
        while True:
            for index in rng.permutation(len(self.pairs)):
                step = rng.choice([1, -1])
                image, mask = (layer[:, ::step].copy() for layer in self.pairs[index])
                image[0, :4] = rng.integers(256, size=image[0, :4].shape)
                yield image, mask

    def write_mosaic(self, path: Path, side: int) -> Path:
        """The image of `mosaic(side, 0)`, as a tiled, compressed GeoTIFF that is never held in memory."""
        blocks = (image for image, _ in islice(self.endless(0), (-(-side // self.side)) ** 2))
        self._write(path, blocks, side, tile=(self.side, self.side), bigtiff=True)
        return path

    def mosaic(self, side: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The image and the mask of a mosaic, in memory."""
        count, pairs = -(-side // self.side), self.endless(seed)
        rows = [[np.hstack(layer) for layer in zip(*islice(pairs, count), strict=True)] for _ in range(count)]
        image, mask = (np.vstack(layer)[:side, :side] for layer in zip(*rows, strict=True))
        return image, mask

    def write_dataset(self, folder: Path, count: int) -> Path:
        (folder / "images").mkdir(parents=True)
        shutil.copy(self.data.folder / "classes.txt", folder)
        for number, (image, mask) in enumerate(islice(self.endless(count), count)):
            self._write(folder / f"images/{number}.tif", iter([image.squeeze()]), self.side)
            write_mask(folder / f"masks/{number}.png", mask)
        return folder

    def _write(self, path: Path, blocks: Iterator[np.ndarray], side: int, **layout: object) -> None:
        image, _ = self.pairs[0]
        tifffile.imwrite(
            path,
            blocks,
            shape=(side, side, *image.squeeze().shape[2:]),
            dtype=image.dtype,
            photometric="minisblack",
            planarconfig="contig" if image.shape[2] > 1 else None,
            compression="zlib",
            compressionargs={"level": 1},
            extratags=self.geo_tags,
            **layout,
        )
