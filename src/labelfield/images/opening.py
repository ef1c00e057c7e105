"""Find image files, and open files and arrays as sources."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.images.arrays import open_npy, parse_axes
from labelfield.images.files import reading
from labelfield.images.source import ArraySource, ImageSource, Stack
from labelfield.images.views import in_colour, resolve_alpha, with_bands

ImageLike = ImageSource | np.ndarray | str | os.PathLike[str]

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".btf", ".bmp", ".webp", ".gif", ".pgm", ".ppm", ".npy"}
)
_LITTER = frozenset({"__macosx", "thumbs.db"})


def open_image(
    image: ImageLike, name: str = "image", *, axes: str | None = None, raw: bool = False
) -> ImageSource:
    """The source for a file or an array. Messages call an array `name`; for the rest see `open_stack`."""
    if isinstance(image, ImageSource):
        return image
    if not isinstance(image, str | os.PathLike):
        return _open_array(np.asanyarray(image), name)
    slices = open_stack(image, axes=axes, raw=raw).slices
    if len(slices) > 1:
        raise InputError(
            f"{image}: expected one image, found a stack of {len(slices)} slices; "
            "if they are channels, say so with --axes"
        )
    return slices[0]


def open_stack(path: str | os.PathLike[str], *, axes: str | None = None, raw: bool = False) -> Stack:
    """The slices of an image file. Only its header is read, and its alpha band if it has one.

    `axes`, such as "CYX", names the axes of a TIFF or .npy file that has that many. With `raw`, which suits
    masks, palette indices and alpha are given as stored.
    """
    path, axes = Path(path), parse_axes(axes) if axes else None
    with reading(path):
        with path.open("rb") as stream:
            signature = stream.read(8)
        # The content decides, as many a ".jpg" is a PNG. Each decoder is imported only if it is needed.
        if signature.startswith(b"\x93NUMPY"):
            stack = open_npy(path, axes)
        elif signature.startswith((b"II", b"MM")):
            from labelfield.images.tiff import open_tiff

            stack = open_tiff(path, axes, raw)
        else:
            from labelfield.images.pictures import open_picture

            stack = Stack((open_picture(path, signature),))
    if raw:
        return stack
    first = resolve_alpha(in_colour(stack.slices[0]))
    others = (with_bands(in_colour(image), first.shape[2]) for image in stack.slices[1:])
    return stack._replace(slices=(first, *others))


def is_litter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or was left by an operating system."""
    return name.startswith(".") or name.lower() in _LITTER


def images_in(folder: Path) -> list[Path]:
    """The image files directly inside a folder, in order of name."""
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if not (is_litter(entry.name) or entry.is_dir()))
    return [path for name in names if (path := folder / name).suffix.lower() in IMAGE_SUFFIXES]


def list_images(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The given files and the images directly inside the given folders, each once."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        files = images_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: no images in this folder (folders inside it are not searched)")
        for file in files:
            found.setdefault(os.path.normpath(file.absolute()), file)
    return list(found.values())


def _open_array(pixels: np.ndarray, name: str) -> ImageSource:
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and min(pixels.shape[1:]) > 16:
        raise InputError(f"{name}: shape {pixels.shape} has its bands first; give height x width x bands")
    source = ArraySource(np.asarray(pixels), name)
    return _with_nodata(np.ma.atleast_3d(pixels), name) if np.ma.is_masked(pixels) else source


def _with_nodata(pixels: np.ma.MaskedArray, name: str) -> ImageSource:
    """A masked array, as the file that it was read from would be."""
    if pixels.dtype.kind == "f":
        return ArraySource(pixels.filled(np.nan), name)
    source, masked = ArraySource(pixels.data, name), np.ma.getmaskarray(pixels).all(axis=2)
    if masked.any():
        source.nodata = pixels.data[masked][0, 0].item()
        if not np.array_equal((pixels.data == source.nodata).all(axis=2), masked):
            raise InputError(f"{name}: its mask is not that of one nodata value; give floats with NaN")
    return source
