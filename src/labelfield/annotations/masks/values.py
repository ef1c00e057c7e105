"""What the pixels of a set of masks stand for: numbers or colours, however each file stores them."""

from collections.abc import Sequence

import numpy as np

from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.masks.scan import TRANSPARENT, MaskScan
from labelfield.annotations.options import MaskValue
from labelfield.classes import UNLABELLED, Colour
from labelfield.images.names import JPEG_SUFFIXES

Values = dict[int, MaskValue]
"""From the keys of one mask to their values. A key that is left out is unlabelled."""

# JPEG leaves black and white within this of 0 and 255, except on a few pixels along their border.
_JPEG_NOISE, _JPEG_BORDER_SHARE = 64, 0.25


def mask_values(scans: Sequence[MaskScan], table: set[Colour], diagnostics: Diagnostics) -> list[Values]:
    """The values of each mask: all numbers or all colours. `table` holds the class list's colours."""
    jpegs = [scan for scan in scans if is_jpeg(scan)]
    exact = iter(_exact_values([scan for scan in scans if not is_jpeg(scan)], table, diagnostics))
    thresholded = iter(_thresholded(jpegs, diagnostics))
    values = [next(thresholded if is_jpeg(scan) else exact) for scan in scans]
    if any(isinstance(value, tuple) for found in values for value in found.values()):
        values = [{key: _as_colour(value) for key, value in found.items()} for found in values]
    if not any(TRANSPARENT in scan.counts for scan in scans):
        return values
    if len({value for found in values for value in found.values()}) > 1:
        diagnostics.decide("transparent pixels of the masks are unlabelled")
        return values
    diagnostics.decide("the masks hold one colour: transparent pixels are 0 and the rest 255")
    return [{**dict.fromkeys(found, 255), TRANSPARENT: 0} for found in values]


def is_indexed(scan: MaskScan) -> bool:
    """Whether a mask has a palette that does more than show each index as that level of grey."""
    return scan.source.palette is not None and any(scan.colour(key) != (key,) * 3 for key in scan.keys)


def _exact_values(scans: list[MaskScan], table: set[Colour], diagnostics: Diagnostics) -> list[Values]:
    if _agree_in_colours(scans, table, diagnostics):
        shown = [{key: scan.colour(key) for key in scan.keys} for scan in scans]
        for scan, colours in zip(scans, shown, strict=True):
            if is_indexed(scan) and UNLABELLED in colours and not _is_grey(colours[UNLABELLED]):
                del colours[UNLABELLED]
    else:
        shown = [{key: scan.colour(key) for key in scan.keys} if scan.is_rgb else {} for scan in scans]
    held = {colour for colours in shown for colour in colours.values()}
    channels = {channel for colour in held for channel in range(3) if colour[channel]}
    are_grey = all(map(_is_grey, held))
    if held <= table or not (are_grey or (len(channels) == 1 and not table)):
        return [dict(colours) or _as_stored(scan) for scan, colours in zip(scans, shown, strict=True)]
    if not are_grey:
        channel = ("red", "green", "blue")[channels.pop()]
        diagnostics.decide(f"the masks' values are in their {channel} channel")
    levels: list[Values] = [{key: max(colour) for key, colour in colours.items()} for colours in shown]
    return [found or _as_stored(scan) for scan, found in zip(scans, levels, strict=True)]


def _agree_in_colours(scans: list[MaskScan], table: set[Colour], diagnostics: Diagnostics) -> bool:
    """Whether the files agree in the colours that they show, rather than in the numbers that they store."""
    indexed = [scan for scan in scans if is_indexed(scan)]
    plain = {scan.colour(key) for scan in scans if not is_indexed(scan) for key in scan.keys}
    pairs = {(key, scan.colour(key)) for scan in indexed for key in scan.keys if key != UNLABELLED}
    colours = {colour for _, colour in pairs}
    if table and colours | plain <= table:
        return True
    if not indexed:
        return False
    if not all(map(_is_grey, plain)) or (len(plain) > 1 and colours <= plain):
        return True
    if len({index for index, _ in pairs}) == len(pairs):  # Each index has one colour.
        return False
    # Editors and optimisers give each file a palette of its own, so that a colour has several indices.
    read = "colours" if len(colours) < len(pairs) else "indices"
    diagnostics.decide(f"the masks' palettes differ, and their {read} are read")
    return read == "colours"


def _thresholded(scans: list[MaskScan], diagnostics: Diagnostics) -> list[Values]:
    if not scans:
        return []
    values: list[Values] = []
    black = white = pixels = 0
    for scan in scans:
        colours = np.array([scan.colour(key) for key in scan.keys])
        counts = np.array([scan.counts[key] for key in scan.keys])
        black += counts[colours.max(axis=1) < _JPEG_NOISE].sum()
        white += counts[colours.min(axis=1) > 255 - _JPEG_NOISE].sum()
        pixels += counts.sum()
        levels = np.where(colours.mean(axis=1) < 128, 0, 255).tolist()
        values.append(dict(zip(scan.keys, levels, strict=True)))
    if pixels - black - white >= _JPEG_BORDER_SHARE * min(black, white):
        cause = "JPEG masks must be black and white, as JPEG blurs other values; save the masks as PNG"
        diagnostics.problem(scans[0].source.name, cause)
    diagnostics.decide("JPEG masks are thresholded to 0 and 255")
    return values


def is_jpeg(scan: MaskScan) -> bool:
    return scan.source.path is not None and scan.source.path.suffix.lower() in JPEG_SUFFIXES


def _as_stored(scan: MaskScan) -> Values:
    return {key: key for key in scan.keys}


def _as_colour(value: MaskValue) -> Colour:
    if isinstance(value, tuple):
        return value
    level = min(max(value, 0), 255)
    return level, level, level


def _is_grey(colour: Colour) -> bool:
    return min(colour) == max(colour)
