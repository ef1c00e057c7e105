"""A scene with a file for each band, as Landsat and Sentinel-2 come.

Such a set goes by one path that is not on disk, and lists its files as a shell would: `scene_{B2,B3,B4}.tif`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.images.source import DerivedSource, ImageSource, Stack
from labelfield.images.tiles import Window
from labelfield.images.views import Joined, Resampled

_OPTICAL = (
    "coastal",
    "blue",
    "green",
    "red",
    "rededge",
    "nir",
    "nir08",
    "swir1",
    "swir16",
    "swir2",
    "swir22",
)
_NAMED_BANDS = (*_OPTICAL, "hh", "hv", "vv", "vh")
_SCENE_AND_BAND = (
    r"(?i)(?P<scene>|.*?[_. -])(?P<part>(?:S[RT]_)?"
    rf"(?:B(?:and)?_?(?P<number>\d{{1,3}})(?P<letter>A|_VCID_\d)?|(?P<name>{'|'.join(_NAMED_BANDS)}))"
    r"(?:_(?P<metres>\d+)m)?)"
)
_BAND_AT_END = re.compile(_SCENE_AND_BAND + "(?P<rest>)")
_BAND_INSIDE = re.compile(_SCENE_AND_BAND + "(?P<rest>[_. -][^{}]*)")
_SET = re.compile(r"(?P<scene>[^{}]*)\{(?P<parts>[^{}]+,[^{}]+)\}(?P<suffix>[^{}]*\.\w+)")
_PRODUCT = re.compile(r"L[CETOM]0\d_L[12]|T\d\d[A-Z]{3}_\d{8}T")
_QUALITY_LAYER = re.compile(
    r"(?P<scene>|.*?[_.])(B?QA[A-Z_]*|Fmask|S[RT]_[A-Z_]+|[SV][AZ]A|(TCI|SCL|AOT|WVP|PVI)(_\d+m)?)"
)


def band_files(path: Path) -> list[Path]:
    """The files that the path of a set stands for; none for any other path."""
    match = _SET.fullmatch(path.name)
    if match is None or path.exists():
        return []
    return [path.with_name(match["scene"] + part + match["suffix"]) for part in match["parts"].split(",")]


def scene_name(path: Path) -> str:
    """The name of a set without its bands, or else that of its folder."""
    return re.sub(r"[_. -]*\{.*\}", "", path.stem).lstrip("_. -") or path.absolute().parent.name


def find_band_sets(paths: Sequence[Path], open_file: Callable[[Path], Stack]) -> dict[Path, Path]:
    """The path of its set, for each file that is a band of a scene."""
    scenes: dict[tuple[Path, str, str], list[re.Match[str]]] = {}
    for path in paths:
        if match := _BAND_AT_END.fullmatch(path.stem) or _BAND_INSIDE.fullmatch(path.stem):
            scenes.setdefault((path.parent, match["scene"], match["rest"] + path.suffix), []).append(match)
    sets: dict[Path, Path] = {}
    for (folder, scene, suffix), matches in scenes.items():
        # Of a band that comes at several resolutions, the finest.
        finest = {_order(m): m["part"] for m in sorted(matches, key=lambda m: -int(m["metres"] or 0))}
        files = [folder / (scene + match["part"] + suffix) for match in matches]
        if len(finest) > 1 and _are_one_scene(files, open_file):
            parts = ",".join(finest[band] for band in sorted(finest))
            sets |= dict.fromkeys(files, folder / f"{scene}{{{parts}}}{suffix}")
    return sets


def quality_layers(paths: Sequence[Path], sets: Collection[Path]) -> set[Path]:
    """Those of the paths that are the masks, angles or previews that come with one of the sets."""
    if not sets:
        return set()
    scenes = {(path.parent, path.name.partition("{")[0]) for path in sets}
    matches = ((path, _QUALITY_LAYER.fullmatch(path.stem)) for path in paths)
    return {path for path, match in matches if match and (path.parent, match["scene"]) in scenes}


def open_band_set(path: Path, open_file: Callable[[Path], Stack]) -> Stack:
    """The bands on one grid: the finest that two share, which is not that of a panchromatic band."""
    stacks = [open_file(file) for file in band_files(path)]
    bands = [stack.slices[0] for stack in stacks]
    for stack, band in zip(stacks, bands, strict=True):
        if stack.axes or not _same_extent(band, bands[0]):
            raise InputError(f"{stack.name}: it does not cover the same ground as {bands[0].name}")
    counts = Counter(band.grid for band in bands)
    main = max(bands, key=lambda band: (counts[band.grid] > 1, band.grid))
    bands = [band if band.grid == main.grid else Resampled(band, main.grid) for band in bands]
    image = Joined(bands)
    image.name, image.georeference, image.spacing = str(path), main.georeference, main.spacing
    gappy = [band for band in bands if band.nodata is not None or band.valid is not None]
    image.nodata, image.valid = None, _AllMeasured(gappy) if gappy else None
    return Stack((image,), name=str(path), files=tuple(file for stack in stacks for file in stack.files))


def _order(match: re.Match[str]) -> tuple[int, int, str]:
    if match["name"]:
        return 1, _NAMED_BANDS.index(match["name"].lower()), ""
    return 0, int(match["number"]), (match["letter"] or "").upper()


def _are_one_scene(files: list[Path], open_file: Callable[[Path], Stack]) -> bool:
    """A name is not enough, for B2 and B3 are also wells of a plate."""
    if _PRODUCT.match(files[0].name):
        return True
    first = None
    for file in files:
        try:
            band, *others = open_file(file).slices
        except InputError:  # Whoever opens the set, or the file, will report it.
            continue
        first = first or band
        if others or band.bands > 1 or band.georeference is None or not _same_extent(band, first):
            return False
    return first is not None


def _same_extent(one: ImageSource, other: ImageSource) -> bool:
    """To within half of the coarser one's pixel. Bands with no place must have the same proportions."""
    places = [image.georeference for image in (one, other)]
    transforms = [place.transform for place in places if place and place.affine is not None]
    if len(transforms) < 2:
        return one.grid[0] * other.grid[1] == one.grid[1] * other.grid[0]
    corners = [
        transform @ np.array([[0, image.grid[1], 0], [0, 0, image.grid[0]], [1, 1, 1]])
        for transform, image in zip(np.array(transforms), (one, other), strict=True)
    ]
    pixel = np.abs(np.array(transforms)[..., :2]).max()
    first_crs, second_crs = (place and place.crs for place in places)
    return first_crs == second_crs and np.abs(corners[0] - corners[1]).max() <= pixel / 2


class _AllMeasured(DerivedSource):
    """Nonzero where every one of the bands holds a measurement."""

    def __init__(self, bands: list[ImageSource]) -> None:
        super().__init__(bands[0])
        self.shape, self.dtype, self._bands = (*self.grid, 1), np.dtype(np.uint8), bands
        self.nodata = self.valid = None

    def read(self, window: Window | None = None) -> np.ndarray:
        valid = np.ones((*(window or self.bounds).shape, 1), np.uint8)
        for band in self._bands:
            if (missing := band.missing(band.read(window), window)) is not None:
                valid[missing] = 0
        return valid
