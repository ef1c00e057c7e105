"""From the values in a file to the image that they mean: orientation, colour models, alpha and bands."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from labelfield.errors import InputError
from labelfield.images.resampling import nearest
from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window, cut_tiles

# The EXIF orientations in which the stored rows are flipped, the columns are, and the two are then swapped.
_FLIP_ROWS, _FLIP_COLUMNS, _SWAP = {3, 4, 6, 7}, {2, 3, 7, 8}, {5, 6, 7, 8}
_PROBE_SIDE, _PROBES = 1024, 16
# A cut-out has some partly transparent pixels along its edge; a measured band has little else.
_SOFT_EDGE_SHARE = 0.05


class _Upright(DerivedSource):
    def __init__(self, base: ImageSource, orientation: int | None) -> None:
        super().__init__(base)
        self._flip_rows, self._flip_columns = orientation in _FLIP_ROWS, orientation in _FLIP_COLUMNS
        self._swap = orientation in _SWAP
        self.valid, self.orientation = base.valid and _Upright(base.valid, orientation), None
        if self._swap:
            self.shape = (base.shape[1], base.shape[0], base.shape[2])
            self.spacing = base.spacing and base.spacing._replace(sizes=base.spacing.sizes[::-1])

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
        example = convert(np.zeros((1, 1, base.bands), base.dtype))
        self.shape, self.dtype = (*base.grid, example.shape[-1]), example.dtype
        self.palette, self.has_alpha = None, False

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._convert(self.base.read(window))


class Loaded(DerivedSource):
    """A source that is decoded once, now, and then read from memory."""

    def __init__(self, base: ImageSource) -> None:
        super().__init__(base)
        self._pixels = base.read()

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._pixels[(window or self.bounds).slices]


class Joined(DerivedSource):
    """The bands of several sources on one grid, as one source."""

    def __init__(self, parts: Sequence[ImageSource]) -> None:
        super().__init__(parts[0])
        self.shape = (*self.grid, sum(part.bands for part in parts))
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.palette, self.has_alpha, self._parts = None, False, parts

    def read(self, window: Window | None = None) -> np.ndarray:
        return np.concatenate([part.read(window) for part in self._parts], axis=-1, dtype=self.dtype)


class Resampled(DerivedSource):
    """A 2-D source on another grid over the same extent. Each pixel takes the value under its centre."""

    def __init__(self, base: ImageSource, grid: tuple[int, ...]) -> None:
        super().__init__(base)
        self.shape, self.valid = (*grid, base.bands), base.valid and Resampled(base.valid, grid)
        self.georeference = self.spacing = None

    def read(self, window: Window | None = None) -> np.ndarray:
        if self.grid == self.base.grid:
            return self.base.read(window)
        return nearest(self.base.read, self.base.grid, self.grid, window)


def as_displayed(source: ImageSource) -> ImageSource:
    """An image turned as its orientation says. Map coordinates refer to stored pixels, so a map is not."""
    if source.orientation not in range(2, 9) or source.georeference or len(source.grid) > 2:
        return source
    return _Upright(source, source.orientation)


def in_colour(source: ImageSource) -> ImageSource:
    """Replace palette indices by their colours, or by grey levels if all the colours are grey."""
    if source.palette is None:
        return source
    table = source.palette[:, :1] if (source.palette == source.palette[:, :1]).all() else source.palette
    if source.nodata is not None:
        is_measured = np.arange(len(table)) != source.nodata
        [table] = _transparent_as_zero(np.column_stack([table, is_measured])[None])
    coloured = Converted(source, partial(_look_up, table, source.has_alpha))
    coloured.nodata, coloured.has_alpha = None if source.nodata is None else 0, source.has_alpha
    return coloured


def from_cmyk(source: ImageSource) -> ImageSource:
    return Converted(source, _inks_to_rgb)


def resolve_alpha(source: ImageSource) -> ImageSource:
    """Drop an alpha band that is opaque or marks a cut-out, whose outside is then missing; keep any other."""
    if not source.has_alpha:
        return source
    height, width, _ = source.shape
    # One row shows most measured bands for what they are, and spares decoding the image twice.
    row = Window(height // 2, 0, height // 2 + 1, min(width, _PROBE_SIDE))
    if _count_alpha(source, row)[1] > 0.9 * row.right:
        return source
    solid, partly = np.sum([_count_alpha(source, window) for window in _probes(source)], axis=0)
    if partly > _SOFT_EDGE_SHARE * solid:
        return source
    all_opaque = solid == height * width
    return Converted(source, _without_alpha) if all_opaque else _cut_out(source)


def with_bands(source: ImageSource, bands: int) -> ImageSource:
    """The reading of a file that has this many bands, if it has one, or else `source` unchanged.

    Grey is the same picture as one band and as RGB, and a band tagged as alpha can be kept or dropped.
    """
    if source.bands == bands:
        return source
    if isinstance(source, Converted) and source.base.has_alpha and source.base.bands == bands:
        return source.base
    if source.has_alpha and source.bands == bands + 1:
        return _cut_out(source)
    if (source.bands, bands) == (1, 3):
        return Converted(source, partial(np.repeat, repeats=3, axis=-1))
    if (source.bands, bands) == (3, 1) and all(_is_grey(source.read(window)) for window in _probes(source)):
        return Converted(source, partial(_only_grey, source.name))
    return source


def _probes(source: ImageSource) -> list[Window]:
    """Windows that cover a small image, and are spread over a large one."""
    tiles = cut_tiles(source.grid, (1, _PROBE_SIDE, _PROBE_SIDE)[-len(source.grid) :])
    return [tiles[at].core for at in np.unique(np.linspace(0, len(tiles) - 1, _PROBES).round().astype(int))]


def _is_grey(rgb: np.ndarray) -> bool:
    return all(np.array_equal(rgb[..., 0], rgb[..., band], equal_nan=True) for band in (1, 2))


def _only_grey(name: str, rgb: np.ndarray) -> np.ndarray:
    if not _is_grey(rgb):
        raise InputError(f"{name}: part of it is in colour, but one band is needed")
    return rgb[..., :1].copy()


def _count_alpha(source: ImageSource, window: Window) -> tuple[int, int]:
    """A window's opaque pixels, and its partly transparent ones. GDAL writes 255 for opaque in any type."""
    alpha = source.read(window)[..., -1]
    full = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else 1
    solid = int(np.count_nonzero((alpha == full) | (alpha == 255)))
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
    colour[~colour.any(axis=-1)] = 1  # Visible black moves by one level, so as not to be taken for nodata.
    colour[pixels[..., -1] == 0] = 0
    return colour


def _look_up(table: np.ndarray, has_alpha: bool, indices: np.ndarray) -> np.ndarray:
    colours = table.take(indices[..., 0], axis=0, mode="clip")
    return np.concatenate([colours, indices[..., -1:]], axis=-1) if has_alpha else colours


def _inks_to_rgb(inks: np.ndarray) -> np.ndarray:
    full = np.iinfo(inks.dtype).max
    clear = (full - inks).astype(np.float32)
    return np.rint(clear[..., :3] * clear[..., 3:4] / full).astype(inks.dtype)
