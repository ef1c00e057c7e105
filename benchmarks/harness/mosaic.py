"""Large images and many images, made from the square aerial tiles of a small data set."""

import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from labelfield.images.opening import open_image
from labelfield.outputs.tiff import geotiff_tags


class Tiles:
    """The images and masks of one split."""

    def __init__(self, split: Path) -> None:
        paths = sorted((split / "images").iterdir())
        self.classes = split.parent / "classes.txt"
        self.images = [open_image(path).read() for path in paths]
        self.masks = [np.array(Image.open(split / "masks" / f"{path.stem}.png")) for path in paths]
        self.side, self.geo_tags = len(self.masks[0]), geotiff_tags(open_image(paths[0]).georeference)

    def endless(self, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Shuffled rounds of the tiles, turned and mirrored. No two are equal, so no cache can help."""
        rng = np.random.default_rng(seed)
        while True:
            for index in rng.permutation(len(self.images)):
                turns, flip = rng.integers(4), rng.choice([1, -1])
                image, mask = (
                    np.rot90(tiles[index], turns)[::flip].copy() for tiles in (self.images, self.masks)
                )
                image[0, 0] = rng.integers(256, size=image.shape[2])
                yield image, mask

    def write_mosaic(self, path: Path, side: int) -> Path:
        """A tiled, compressed GeoTIFF that is never held in memory."""
        count = (-(-side // self.side)) ** 2
        blocks = (image for image, _ in islice(self.endless(0), count))
        shape = (side, side, self.images[0].shape[2])
        self._write(path, blocks, shape=shape, dtype=np.uint8, tile=(self.side, self.side), bigtiff=True)
        return path

    def mosaic(self, side: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The image and the mask of a mosaic, in memory."""
        count, pairs = -(-side // self.side), self.endless(seed)
        rows = [[np.hstack(layer) for layer in zip(*islice(pairs, count), strict=True)] for _ in range(count)]
        image, mask = (np.vstack(layer)[:side, :side] for layer in zip(*rows, strict=True))
        return image, mask

    def write_dataset(self, folder: Path, count: int) -> Path:
        for name in ("images", "masks"):
            (folder / name).mkdir(parents=True)
        shutil.copy(self.classes, folder)
        for number, (image, mask) in enumerate(islice(self.endless(count), count)):
            self._write(folder / "images" / f"{number}.tif", image)
            Image.fromarray(mask).save(folder / "masks" / f"{number}.png")
        return folder

    def _write(self, path: Path, pixels: np.ndarray | Iterator[np.ndarray], **layout: object) -> None:
        tifffile.imwrite(
            path,
            pixels,
            photometric="minisblack",
            planarconfig="contig",
            compression="zlib",
            compressionargs={"level": 1},
            extratags=self.geo_tags,
            **layout,
        )
