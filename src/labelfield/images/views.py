"""From the values in a file to the image that they mean: orientation, colour models and alpha."""

from collections.abc import Callable
from functools import partial

import numpy as np

from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window, cut_tiles

# For each EXIF orientation: whether to flip the stored rows, flip the columns, and then swap the two.
_ORIENTATIONS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}
_ALPHA_PROBE_SIDE, _ALPHA_PROBES = 1024, 16
# A cut-out has some partly transparent pixels along its edge; a measured band has little else.
_SOFT_EDGE_SHARE = 0.05


class _Upright(DerivedSource):
    def __init__(self, base: ImageSource, orientation: int) -> None:
        super().__init__(base)
        self._flip_rows, self._flip_columns, self._swap = _ORIENTATIONS[orientation]
        if self._swap:
            self.shape = (base.shape[1], base.shape[0], base.shape[2])

    def read(self, window: Window | None = None) -> np.ndarray:
        top, left, bottom, right = window or self.bounds
        height, width, _ = self.base.shape
        if self._swap:
            top, left, bottom, right = left, top, right, bottom
        if self._flip_rows:
            top, bottom = height - bottom, height - top
        if self._flip_columns:
            left, right = width - right, width - left
        pixels = self.base.read(Window(top, left, bottom, right))
        pixels = pixels[:: -1 if self._flip_rows else 1, :: -1 if self._flip_columns else 1]
        return np.ascontiguousarray(pixels.swapaxes(0, 1) if self._swap else pixels)


class Converted(DerivedSource):
    """A source whose every pixel is passed through a function."""

    def __init__(self, base: ImageSource, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(base)
        self._convert = convert
        example = convert(np.zeros((1, 1, base.shape[2]), base.dtype))
        self.shape, self.dtype = (*base.shape[:2], example.shape[2]), example.dtype
        self.palette, self.has_alpha = None, False

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._convert(self.base.read(window))


def upright(source: ImageSource, orientation: object) -> ImageSource:
    """Apply an EXIF orientation."""
    return _Upright(source, orientation) if isinstance(orientation, int) and 2 <= orientation <= 8 else source


def in_colour(source: ImageSource) -> ImageSource:
    """Replace palette indices by their colours, or by grey levels if all the colours are grey."""
    if source.palette is None:
        return source
    table = source.palette[:, :1] if (source.palette == source.palette[:, :1]).all() else source.palette
    if source.nodata is not None:
        is_measured = np.arange(len(table)) != source.nodata
        [table] = _transparent_as_zero(np.column_stack([table, is_measured])[None])
    coloured = Converted(source, partial(_look_up, table))
    coloured.nodata = None if source.nodata is None else 0
    return coloured


def from_cmyk(source: ImageSource) -> ImageSource:
    return Converted(source, _inks_to_rgb)


def resolve_alpha(source: ImageSource) -> ImageSource:
    """Drop an alpha band that is opaque or marks a cut-out, whose outside is then missing; keep any other."""
    if not source.has_alpha:
        return source
    height, width, _ = source.shape
    # One row shows most measured bands for what they are, and spares decoding the image twice.
    row = Window(height // 2, 0, height // 2 + 1, min(width, _ALPHA_PROBE_SIDE))
    if _count_alpha(source, row)[1] > 0.9 * row.right:
        return source
    tiles = cut_tiles(source.grid, _ALPHA_PROBE_SIDE)
    probes = np.unique(np.linspace(0, len(tiles) - 1, _ALPHA_PROBES).round().astype(int))
    solid, partly = np.sum([_count_alpha(source, tiles[index].core) for index in probes], axis=0)
    if partly > _SOFT_EDGE_SHARE * solid:
        return source
    all_opaque = solid == height * width
    return Converted(source, _without_alpha) if all_opaque else _cut_out(source)


def with_bands(source: ImageSource, bands: int) -> ImageSource:
    """The reading of a file that has this many bands, if it has one, or else `source` unchanged.

    A grey JPEG can be read as RGB, and a band tagged as alpha can be kept or dropped.
    """
    if source.shape[2] == bands:
        return source
    if isinstance(source, Converted) and source.base.has_alpha and source.base.shape[2] == bands:
        return source.base
    if source.has_alpha and source.shape[2] == bands + 1:
        return _cut_out(source)
    is_jpeg = source.path is not None and source.path.suffix.lower() in (".jpg", ".jpeg")
    if is_jpeg and (source.shape[2], bands) == (1, 3):
        return Converted(source, partial(np.repeat, repeats=3, axis=2))
    return source


def _count_alpha(source: ImageSource, window: Window) -> tuple[int, int]:
    """A window's opaque pixels, and its partly transparent ones."""
    alpha = source.read(window)[..., -1]
    solid = int(np.count_nonzero(alpha == (np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1)))
    return solid, int(np.count_nonzero(alpha)) - solid


def _cut_out(source: ImageSource) -> ImageSource:
    cut = Converted(source, _transparent_as_nan if source.dtype.kind == "f" else _transparent_as_zero)
    if source.dtype.kind != "f":
        cut.nodata = 0
    return cut


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., :-1].copy()


def _transparent_as_nan(pixels: np.ndarray) -> np.ndarray:
    return np.where(pixels[..., -1:] == 0, np.nan, pixels[..., :-1])


def _transparent_as_zero(pixels: np.ndarray) -> np.ndarray:
    colour = _without_alpha(pixels)
    colour[~colour.any(axis=2)] = 1  # Visible black moves by one level, so as not to be taken for nodata.
    colour[pixels[..., -1] == 0] = 0
    return colour


def _look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return table.take(indices[..., 0], axis=0, mode="clip")


def _inks_to_rgb(inks: np.ndarray) -> np.ndarray:
    full = np.iinfo(inks.dtype).max
    clear = (full - inks).astype(np.float32)
    return np.rint(clear[..., :3] * clear[..., 3:4] / full).astype(inks.dtype)
