"""A scene with a file for each band, as Landsat and Sentinel-2 come.

Such a set goes by one path that is not on disk, and lists its files as a shell would: `scene_{B2,B3,B4}.tif`.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.images.source import ComputedSource, ImageSource, Stack
from labelfield.images.tiles import Window
from labelfield.images.views import Joined, Resampled

# In order of wavelength.
_NAMED_BANDS = "coastal|blue|green|red|rededge|nir|nir08|swir1|swir16|swir2|swir22|hh|hv|vv|vh"
_SCENE_AND_BAND = (
    r"(?i)(?P<scene>|.*?[_. -])(?P<part>(?:S[RT]_)?"
    rf"(?:B(?:and)?_?(?P<number>\d{{1,3}})(?P<letter>A|_VCID_\d)?|(?P<name>{_NAMED_BANDS}))"
    r"(?:_(?P<metres>\d+)m)?)"
)
_BAND_AT_END = re.compile(_SCENE_AND_BAND + "(?P<rest>)")
_BAND_INSIDE = re.compile(_SCENE_AND_BAND + "(?P<rest>[_. -][^{}]*)")
_SET = re.compile(r"(?P<scene>[^{}]*)\{(?P<parts>[^{}]+,[^{}]+)\}(?P<suffix>[^{}]*\.\w+)")
_PRODUCT = re.compile(r"L[CETOM]0\d_L[12]|T\d\d[A-Z]{3}_\d{8}T")
_QUALITY = r"B?QA[A-Z_]*|Fmask|S[RT]_[A-Z_]+|[SV][AZ]A|(TCI|SCL|AOT|WVP|PVI)(_\d+m)?"
_QUALITY_LAYER = re.compile(rf"(?P<scene>|.*?[_.])({_QUALITY})")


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
    image.nodata = None
    image.valid = ComputedSource(image, np.uint8, partial(_all_measured, gappy)) if gappy else None
    return Stack((image,), name=str(path))


def _order(match: re.Match[str]) -> tuple[int, int, str]:
    if match["name"]:
        return 1, _NAMED_BANDS.split("|").index(match["name"].lower()), ""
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
    ours, theirs = one.georeference, other.georeference
    if not (ours and theirs and ours.affine and theirs.affine):
        return one.grid[0] * other.grid[1] == one.grid[1] * other.grid[0]
    pixel = np.abs(np.array([ours.transform, theirs.transform])[..., :2]).max()
    apart = np.abs(ours.transform @ _corners(one) - theirs.transform @ _corners(other)).max()
    return ours.crs == theirs.crs and apart <= pixel / 2


def _corners(image: ImageSource) -> np.ndarray:
    return np.array([[0, image.grid[1], 0], [0, 0, image.grid[0]], [1, 1, 1]])


def _all_measured(bands: list[ImageSource], window: Window) -> np.ndarray:
    valid = np.ones(window.shape, bool)
    for band in bands:
        if (missing := band.missing(band.read(window), window)) is not None:
            valid &= ~missing
    return valid
