"""PNG, JPEG and the other formats that can only be decoded whole."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as ExifTag
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.WebPImagePlugin import WebPImageFile

from labelfield.errors import InputError
from labelfield.images.containers.sidecars import find_sidecars
from labelfield.images.files import check_size, reading, recent_blocks, version
from labelfield.images.source import ImageSource, Stack
from labelfield.images.tiles import Window
from labelfield.images.views import as_displayed, from_cmyk

# `Image.open` would apply Pillow's pixel limit, which only a global setting can raise to ours.
_FORMATS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89PNG": PngImageFile,
    b"\xff\xd8": JpegImageFile,
    b"RIFF": WebPImageFile,
    b"BM": BmpImageFile,
    b"GIF8": GifImageFile,
    b"P": PpmImageFile,
}
_DEEP_TYPES = {"I;16": np.uint16, "I": np.int32, "F": np.float32}
# Pillow would cut these layouts of PNG to 8 bits.
_DEEP_PNG_BANDS = {"LA;16B": 2, "RGB;16B": 3, "RGBA;16B": 4}
_GDAL_DRIVERS = {"PPM": "PNM"}  # The others have the names that Pillow gives them.


def open_picture(path: Path, signature: bytes) -> Stack:
    """The upright image in a file that starts with the bytes `signature`."""
    opener = next((opener for start, opener in _FORMATS.items() if signature.startswith(start)), None)
    if opener is None:
        kinds = "PNG, JPEG, TIFF, JPEG 2000, BMP, WebP, GIF, PNM, VRT, HDF5, NIfTI, MRC or .npy"
        raise InputError(f"{path}: not a {kinds} image")
    with opener(path) as picture:
        source: ImageSource = _Picture(path, picture)
        # The PNG class's own method would decode the pixels, to look behind them.
        source.orientation = Image.Image.getexif(picture).get(ExifTag.Orientation)
        if picture.mode == "CMYK":
            source = from_cmyk(source)
        if getattr(picture, "is_animated", False):
            raise InputError(f"{path}: it is an animation; save its frames as a TIFF stack, or one to a file")
    if find_sidecars(path):
        from labelfield.images.containers.gdal import describe

        describe([source], path, _GDAL_DRIVERS.get(str(opener.format), str(opener.format)))
    return Stack((as_displayed(source),), name=str(path))


class _Picture(ImageSource):
    def __init__(self, path: Path, picture: ImageFile.ImageFile) -> None:
        self.path, self.name = path, str(path)
        self._file, self._opener = path.absolute(), type(picture)
        self._was_read = False
        deep_bands = _DEEP_PNG_BANDS.get(str(picture.tile[0].args)) if picture.format == "PNG" else None
        self._is_deep_png = deep_bands is not None
        # A palette's transparent entries, or a transparent colour, are given as an alpha band.
        self._transparency = picture.info.get("transparency")
        is_keyed = self._transparency is not None
        self._stored_bands = deep_bands or len(picture.getbands())
        self.shape = (picture.height, picture.width, self._stored_bands + is_keyed)
        self.dtype = np.dtype(np.uint16 if deep_bands else _DEEP_TYPES.get(picture.mode, np.uint8))
        self.has_alpha = is_keyed or picture.mode in ("LA", "RGBA")
        check_size(path, self.shape, picture.height * picture.width)
        if picture.mode == "P" and picture.palette is not None:
            swatch = Image.new("P", (1, 1))
            swatch.putpalette(picture.palette.palette, picture.palette.rawmode or picture.palette.mode)
            self.palette = np.array(swatch.getpalette(), np.uint8).reshape(-1, 3)

    def read(self, window: Window | None = None) -> np.ndarray:
        window = window or self.bounds
        with reading(Path(self.name)):
            if not self._was_read and window == self.bounds:  # Keeping it would be wasted on a lone read.
                self._was_read = True
                return self._decode()
            return recent_blocks.get((self._file, version(self._file)), self._decode)[window.slices].copy()

    def _decode(self) -> np.ndarray:
        if self._is_deep_png:
            import imagecodecs

            pixels = imagecodecs.png_decode(self._file.read_bytes())[..., : self._stored_bands]
        else:
            with self._opener(self._file) as picture:
                pixels = np.atleast_3d(np.array(picture.convert("L") if picture.mode == "1" else picture))
        if self._transparency is not None:
            pixels = np.dstack([pixels, self._alpha(pixels)])
        return np.ascontiguousarray(pixels)

    def _alpha(self, pixels: np.ndarray) -> np.ndarray:
        if isinstance(self._transparency, bytes):
            return np.frombuffer(self._transparency.ljust(256, b"\xff"), np.uint8).take(pixels[..., 0])
        return (pixels != self._transparency).any(axis=2) * self.dtype.type(np.iinfo(self.dtype).max)
