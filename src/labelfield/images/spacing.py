"""The physical size of a pixel or a voxel."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelfield.errors import InputError, option
from labelfield.runtime.records import stored_as

# Each unit as it is spelt here, its length in metres, and its other names.
_UNITS = (
    ("pm", 1e-12, "picometer picometre"),
    ("Å", 1e-10, "a angstrom ångström"),
    ("nm", 1e-9, "nanometer nanometre"),
    ("µm", 1e-6, "um micron micrometer micrometre"),
    ("mm", 1e-3, "millimeter millimetre"),
    ("cm", 1e-2, "centimeter centimetre"),
    ("inch", 0.0254, "in inche"),
    ("ft", 0.3048, "foot feet"),
    ("m", 1.0, "meter metre"),
    ("km", 1e3, "kilometer kilometre"),
)
METRES = {unit: metres for unit, metres, _ in _UNITS}
UNKNOWN_UNIT = "unit"


def _folded(name: str) -> str:
    """Unicode has two signs for micro, and two for the ångström."""
    return unicodedata.normalize("NFKC", name).strip().casefold().removesuffix("s")


_SPELLINGS = {_folded(name): unit for unit, _, names in _UNITS for name in (unit, *names.split())}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_SIZE = re.compile(rf"({_NUMBER}(?:\s*[x×]\s*{_NUMBER}){{0,2}})\s*(\D+)", re.IGNORECASE)


@stored_as("spacing")
class Spacing(NamedTuple):
    """The distance between neighbours along each axis of a grid: y and x, or z, y and x."""

    sizes: tuple[float, ...]
    unit: str

    @classmethod
    def parse(cls, given: SpacingLike) -> Spacing:
        """What a user gave: text such as `0.25um` or `50x4x4nm`, or bare numbers. One number is y and x."""
        sizes, unit = given if isinstance(given, Spacing) else ((), UNKNOWN_UNIT)
        if isinstance(given, str):
            match = _SIZE.fullmatch(given.strip())
            if match and _folded(match[2]) in _SPELLINGS:
                sizes, unit = tuple(map(float, re.split("[xX×]", match[1]))), match[2]
        elif not isinstance(given, Spacing):
            sizes = tuple(np.ravel(given).tolist())
        spacing = cls.stated(sizes * 2 if len(sizes) == 1 else sizes, unit)
        if spacing is None or len(spacing.sizes) not in (2, 3):
            raise InputError(
                f"{option('spacing', str(given))}: expected a positive size with its unit, such as "
                f"0.25um, or 50x4x4nm for z, y and x; the units are {', '.join(METRES)}"
            )
        return spacing

    @classmethod
    def stated(cls, sizes: Sequence[float], unit: str) -> Spacing | None:
        """What a file says, with its unit in our spelling; None if that is no calibration."""
        if _folded(unit) in ("", "pixel", "px") or not all(0 < size < math.inf for size in sizes):
            return None
        return cls(tuple(map(float, sizes)), _SPELLINGS.get(_folded(unit), unit))

    @classmethod
    def of_axes(cls, lengths: Sequence[tuple[float, str]]) -> Spacing | None:
        """From a size and a unit for z, y and x, or y and x. A z that is not known is left out."""
        *depth, down, across = (cls.stated([size], unit) for size, unit in lengths)
        if across is None:
            return None
        known = [axis for axis in (*depth, down or across, across) if axis and axis.converts_to(across.unit)]
        return cls(tuple(axis.to(across.unit).sizes[0] for axis in known), across.unit) if known[1:] else None

    def converts_to(self, unit: str) -> bool:
        return unit == self.unit or {unit, self.unit} <= METRES.keys()

    def to(self, unit: str) -> Spacing:
        """The same lengths in another unit."""
        unit = _SPELLINGS.get(_folded(unit), unit)
        if unit == self.unit:
            return self
        if not self.converts_to(unit):
            raise InputError(f"a pixel size in {self.unit} cannot be converted to {unit}")
        factor = METRES[self.unit] / METRES[unit]
        return Spacing(tuple(float(f"{size * factor:.12g}") for size in self.sizes), unit)

    def ratio(self, other: Spacing) -> tuple[float, ...] | None:
        """These sizes over the other's, on the last axes that both have; None if they cannot be compared."""
        if not self.converts_to(other.unit):
            return None
        pairs = zip(self.to(other.unit).sizes[::-1], other.sizes[::-1], strict=False)
        return tuple(ours / theirs for ours, theirs in pairs)[::-1]

    @property
    def in_plane(self) -> Spacing:
        """The sizes along y and x."""
        return Spacing(self.sizes[-2:], self.unit)

    def __str__(self) -> str:
        sizes = [f"{size:g}" for size in self.sizes]
        return f"{' x '.join(sizes[:1] if sizes == sizes[:1] * 2 else sizes)} {self.unit}"


SpacingLike = Spacing | str | float | Sequence[float]
