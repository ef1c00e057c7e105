"""Where an image's pixels lie on the ground, and how large they are there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelfield.images.spacing import Spacing

# A projection that keeps areas this well, as UTM does, is measured on the map, as a GIS measures it.
_AREA_TOLERANCE = 0.005
_EARTH_CENTRED = "+proj=geocent +ellps=WGS84"


@dataclass(frozen=True)
class Georeference:
    """An image's place as GDAL reads it, in rasterio's types."""

    crs: Any = None
    """The coordinate system of `affine` or of `gcps`, if one is stated."""
    affine: Any = None
    """Takes (x, y), from the image's top left corner, to the map. None if only `gcps` or `rpcs` place it."""
    gcps: tuple[Any, ...] = ()
    """Ground control points."""
    rpcs: Any = None
    """The rational polynomial coefficients of a sensor model."""

    @property
    def transform(self) -> np.ndarray | None:
        """`affine` as a (2, 3) matrix."""
        return None if self.affine is None else np.reshape(self.affine[:6], (2, 3))

    @property
    def epsg(self) -> int | None:
        """The code of the coordinate system, if it has one."""
        return self.crs.to_epsg() if self.crs else None

    def spacing(self, height: int, width: int) -> Spacing | None:
        """The size on the ground of the pixel at the centre of an image."""
        transform = self.transform
        if transform is None:
            return None
        on_map = _sides(transform[:, [1, 0]].T)
        if not self.crs or self.crs.units_factor[0] == "unknown":
            return Spacing.stated(on_map.tolist(), "map unit")
        x, y = width / 2, height / 2
        steps = self._ground_steps(transform @ [[x, x, x + 1], [y, y + 1, y], [1, 1, 1]])
        if not self.crs.is_geographic:
            on_map *= self.crs.units_factor[1]
            if steps is None or abs(_sides(steps).prod() / on_map.prod() - 1) < _AREA_TOLERANCE:
                return Spacing.stated(on_map.tolist(), "m")
        if steps is None:
            return Spacing.stated(on_map.tolist(), "map unit")
        return Spacing.stated(_sides(steps).tolist(), "m")

    def _ground_steps(self, points: np.ndarray) -> np.ndarray | None:
        """Vectors in metres from the first of the map's `points` (2, n) to the rest; None off the Earth."""
        import rasterio.warp

        try:
            with rasterio.Env():
                in_space = np.transpose(rasterio.warp.transform(self.crs, _EARTH_CENTRED, *points, [0] * 3))
        except Exception:  # GDAL's errors have no public class.
            return None
        return in_space[1:] - in_space[0] if np.isfinite(in_space).all() else None


def _sides(steps: np.ndarray) -> np.ndarray:
    """The height and base of the parallelogram of a step down and one across. Their product is its area."""
    down, across = steps
    return np.linalg.norm([down - across * (down @ across) / (across @ across), across], axis=1)
