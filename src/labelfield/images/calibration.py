"""Where an image's pixels lie on the ground, and how large they are."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from labelfield.images.spacing import Spacing

# Tags and keys of OGC GeoTIFF 1.1.
_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _KEY_DOUBLES, _KEY_TEXT, _RPC = (
    33550,
    33922,
    34264,
    34735,
    34736,
    34737,
    50844,
)
GEO_TAGS = (_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _KEY_DOUBLES, _KEY_TEXT, _RPC)
_MODEL_KEY, _RASTER_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY, _UNIT_KEY = 1024, 1025, 2048, 3072, 3076
_GEOGRAPHIC_MODEL, _PIXEL_IS_POINT, _USER_DEFINED, _WEB_MERCATOR = 2, 2, 32767, 3857
_METRES_PER_UNIT = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_EARTH_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # WGS 84


@dataclass(frozen=True)
class Georeference:
    """A GeoTIFF's own tags. Outputs get an exact copy, so nothing is lost in translation."""

    tags: tuple[tuple[int, int, int, Any], ...]
    """The code, type, count and value of each."""

    @property
    def transform(self) -> np.ndarray | None:
        """(2, 3): takes (x, y, 1), from the image's top left corner, to map coordinates.

        None if the image is placed only by control points or a sensor model.
        """
        if matrix := self._tag(_MATRIX):
            transform = np.reshape(matrix, (4, 4))[:2, [0, 1, 3]]
        elif (scale := self._tag(_SCALE)) and (tie := self._tag(_TIEPOINTS)):
            transform = np.array(
                [[scale[0], 0, tie[3] - tie[0] * scale[0]], [0, -scale[1], tie[4] + tie[1] * scale[1]]]
            )
        else:
            return None
        if self._key(_RASTER_KEY) == _PIXEL_IS_POINT:
            transform[:, 2] -= transform[:, :2].sum(axis=1) / 2
        return transform

    @property
    def epsg(self) -> int | None:
        """The code of the coordinate system, if it has one."""
        geographic = self._key(_MODEL_KEY) == _GEOGRAPHIC_MODEL
        code = self._key(_GEOGRAPHIC_KEY if geographic else _PROJECTED_KEY)
        return None if code == _USER_DEFINED else code

    def spacing(self, height: int, width: int) -> Spacing | None:
        """The size on the ground of the pixel at the centre of an image."""
        transform = self.transform
        if transform is None:
            return None
        northing = float(transform[1] @ (width / 2, height / 2, 1))
        unit = "m"
        if self._key(_MODEL_KEY) == _GEOGRAPHIC_MODEL:
            east, north = _metres_per_radian(math.radians(northing)) * math.radians(1)
        elif self.epsg == _WEB_MERCATOR:  # Its "metres" shrink away from the equator.
            latitude = math.atan(math.sinh(northing / _EARTH_RADIUS))
            east, north = _metres_per_radian(latitude) * (1, math.cos(latitude)) / _EARTH_RADIUS
        elif (code := self._key(_UNIT_KEY)) in _METRES_PER_UNIT:
            east = north = _METRES_PER_UNIT[code]
        else:
            east, north, unit = 1, 1, "map unit"
        across, down = np.hypot(transform[0, :2] * east, transform[1, :2] * north)
        return Spacing((float(down), float(across)), unit)

    def _tag(self, code: int) -> Any:
        return next((value for tag, _, _, value in self.tags if tag == code), ())

    def _key(self, code: int) -> int | None:
        entries = np.reshape(self._tag(_KEYS), (-1, 4))[1:]
        return next((int(value) for key, place, _, value in entries if key == code and place == 0), None)


def _metres_per_radian(latitude: float) -> np.ndarray:
    """Along the parallel and along the meridian, from the ellipsoid's two radii of curvature."""
    flattening = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    normal = _EARTH_RADIUS / math.sqrt(flattening)
    return np.array([normal * math.cos(latitude), normal * (1 - _ECCENTRICITY_SQUARED) / flattening])
