"""PNG, JPEG and the other formats that can only be decoded whole."""

from pathlib import Path

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)
from PIL.ExifTags import Base as ExifTag

from labelfield.errors import InputError
from labelfield.images.files import check_size, reading, recent_blocks, version
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window
from labelfield.images.views import from_cmyk, upright

# `Image.open` would apply Pillow's pixel limit, which only a global setting can raise to ours.
_FORMATS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    b"P": PpmImagePlugin.PpmImageFile,
}
_DEEP_TYPES = {"I;16": np.uint16, "I": np.int32, "F": np.float32}
# Pillow would cut these layouts of PNG to 8 bits.
_DEEP_PNG_BANDS = {"LA;16B": 2, "RGB;16B": 3, "RGBA;16B": 4}


def open_picture(path: Path, signature: bytes) -> ImageSource:
    """The upright source for a file that starts with the bytes `signature`."""
    opener = next((opener for start, opener in _FORMATS.items() if signature.startswith(start)), None)
    if opener is None:
        raise InputError(f"{path}: not a PNG, JPEG, TIFF, BMP, WebP, GIF, PNM or .npy image")
    with opener(path) as picture:
        source: ImageSource = _Picture(path, picture)
        if picture.mode == "CMYK":
            source = from_cmyk(source)
        # The PNG class's own method would decode the pixels, to look behind them.
        return upright(source, Image.Image.getexif(picture).get(ExifTag.Orientation))


class _Picture(ImageSource):
    def __init__(self, path: Path, picture: ImageFile.ImageFile) -> None:
        self.path, self.name = path, str(path)
        self._file, self._opener = path.absolute(), type(picture)
        deep_bands = _DEEP_PNG_BANDS.get(str(picture.tile[0].args)) if picture.format == "PNG" else None
        self._is_deep_png = deep_bands is not None
        self.shape = (picture.height, picture.width, deep_bands or len(picture.getbands()))
        self.dtype = np.dtype(np.uint16 if deep_bands else _DEEP_TYPES.get(picture.mode, np.uint8))
        self.has_alpha = picture.mode in ("LA", "RGBA")
        check_size(path, self.shape, picture.height * picture.width)
        if picture.mode == "P" and picture.palette is not None:
            swatch = Image.new("P", (1, 1))
            swatch.putpalette(picture.palette.palette, picture.palette.rawmode or picture.palette.mode)
            self.palette = np.array(swatch.getpalette(), np.uint8).reshape(-1, 3)

    def read(self, window: Window | None = None) -> np.ndarray:
        with reading(Path(self.name)):
            if window in (None, self.bounds):
                return self._decode()
            assert window is not None
            return recent_blocks.get((self._file, version(self._file)), self._decode)[window.slices].copy()

    def _decode(self) -> np.ndarray:
        if self._is_deep_png:
            import imagecodecs

            return np.ascontiguousarray(imagecodecs.png_decode(self._file.read_bytes())[..., : self.shape[2]])
        with self._opener(self._file) as picture:
            return np.array(picture.convert("L") if picture.mode == "1" else picture).reshape(self.shape)
