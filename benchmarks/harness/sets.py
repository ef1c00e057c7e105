"""The data sets on disk, read without labelfield so that its readers are measured too."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import tifffile
from PIL import Image

UNLABELLED = 255
_VOC_PALETTE = [
    sum(((index >> (3 * bit + band)) & 1) << (7 - bit) for bit in range(3))
    for index in range(256)
    for band in range(3)
]


@dataclass(frozen=True)
class DataSet:
    """A folder with `{train,test}/{images,masks}`, and `classes.txt` unless its masks number objects."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def classes(self) -> list[str]:
        return read_classes(self.folder)

    @property
    def training_masks(self) -> Path:
        return self.folder / "train/masks"

    def images(self, split: str) -> list[Path]:
        return sorted((self.folder / split / "images").iterdir())

    def true_masks(self, images: list[Path]) -> list[np.ndarray]:
        return [read(counterpart(image, image.parents[1] / "masks")) for image in images]

    def labelled(self, labels: Path) -> list[tuple[Path, np.ndarray]]:
        """The training images that have a mask in the folder `labels`, each with that mask."""
        masks = {stem(path): path for path in labels.iterdir()}
        return [(image, read(masks[stem(image)])) for image in self.images("train") if stem(image) in masks]

    def with_first(self, count: int, scratch: Path) -> Self:
        """This set with only its first training images by name, as links under `scratch`."""
        folder = scratch / self.name
        for kind in ("images", "masks"):
            (folder / "train" / kind).mkdir(parents=True)
            for image in self.images("train")[:count]:
                file = counterpart(image, self.folder / "train" / kind)
                (folder / "train" / kind / file.name).symlink_to(file.resolve())
        for entry in (*self.folder.glob("classes.txt"), self.folder / "test"):
            (folder / entry.name).symlink_to(entry.resolve())
        return type(self)(folder)


def read(path: Path) -> np.ndarray:
    """A picture, a TIFF stack, or a NIfTI volume as z, y, x."""
    if path.name.endswith(".nii.gz"):
        import nibabel

        return np.asarray(nibabel.load(path).dataobj).T
    return tifffile.imread(path) if path.suffix == ".tif" else np.array(Image.open(path))


def read_classes(folder: Path) -> list[str]:
    return (folder / "classes.txt").read_text("utf-8-sig").splitlines()


def read_predictions(folder: Path, images: list[Path], classes: list[str]) -> Iterator[np.ndarray]:
    """The masks that `labelfield predict` wrote, renumbered to index `classes`."""
    names, index = read_classes(folder), np.full(256, UNLABELLED, np.uint8)
    index[: len(names)] = [classes.index(name) if name in classes else UNLABELLED for name in names]
    return (index[read(counterpart(image, folder))] for image in images)


def write_mask(path: Path, mask: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.putpalette(_VOC_PALETTE)
    picture.save(path)


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def counterpart(path: Path, folder: Path) -> Path:
    """The image or mask in `folder` that has the stem of `path`."""
    for suffix in (".png", ".tif", ".nii.gz", ".jpg"):
        if (file := folder / f"{stem(path)}{suffix}").exists():
            return file
    raise FileNotFoundError(f"{folder} holds nothing for {path.name}")
