"""Outlines for maps and for QuPath: GeoJSON and GeoPackage."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.images.files import extra_module
from labelfield.images.source import ImageSource
from labelfield.outputs.measurements import spacing_of
from labelfield.outputs.outlines import Outlines
from labelfield.outputs.palette import class_colours
from labelfield.outputs.polygons import write_json

Placement = Callable[[np.ndarray], np.ndarray]
"""Takes a closed ring (n, 2) from pixels to a layer's coordinates."""

_WGS84 = 4326
_NO_MAP = 'LOCAL_CS["Undefined Cartesian SRS"]'
"""What GDAL stores as the GeoPackage standard's system -1."""
_LONGEST_REPROJECTED_EDGE = 256
"""In pixels. A straight line on one map is a curve on another."""
_FIELDS = {"class": object, "object": int, "pixels": int, "area": float, "unit": object, "map_area": float}
_FEATURES_AT_ONCE = 2000


def write_geojson(path: Path, outlines: Outlines, classes: Classes, image: ImageSource) -> None:
    """Coordinates are those of the image's map, which the file names, or else pixels from the top left."""
    head: dict[str, Any] = {"type": "FeatureCollection"}
    place, crs = _map_of(image)
    if crs and (code := crs.to_epsg()) is None and (crs.is_projected or crs.is_geographic):
        place = partial(_in_degrees, place, crs)
    elif crs and code not in (None, _WGS84):
        head["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}
    write_json(path, head, features=_features(outlines, classes, image, place, is_geojson=True))


def write_geopackage(path: Path, outlines: Outlines, classes: Classes, image: ImageSource) -> None:
    """One layer, in the image's own coordinate system, whatever that is."""
    pyogrio, shapely = (extra_module(library, "geo", "GeoPackage") for library in ("pyogrio", "shapely"))
    place, crs = _map_of(image)
    layer = {"layer": "objects", "geometry_type": "MultiPolygon", "crs": crs.to_wkt() if crs else _NO_MAP}
    features = _features(outlines, classes, image, place, is_geojson=False)
    # pyogrio reads a path as a URL, and would write elsewhere if it held "!" or ";".
    with TemporaryDirectory() as folder:
        file = Path(folder, "objects.gpkg")
        try:
            # The empty batch makes the layer even if there are no outlines.
            for batch in chain([()], batched(features, _FEATURES_AT_ONCE, strict=False)):
                shapes = shapely.to_wkb([shapely.geometry.shape(one["geometry"]) for one in batch])
                pyogrio.raw.write(file, shapes, driver="GPKG", append=True, **layer, **_columns(batch))
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(f"GDAL failed to write the GeoPackage in {folder}; is that disk full?") from error
        shutil.move(file, path)


def _columns(features: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The features' properties, as pyogrio takes them."""
    columns: list[np.ndarray] = []
    are_empty = []
    for name, kind in _FIELDS.items():
        cells = [feature["properties"][name] for feature in features]
        columns.append(np.array([cell or 0 for cell in cells], kind))
        are_empty.append(np.array([cell is None for cell in cells], bool))
    return {"fields": list(_FIELDS), "field_data": columns, "field_mask": are_empty}


def _features(
    outlines: Outlines, classes: Classes, image: ImageSource, place: Placement, is_geojson: bool
) -> Iterator[dict[str, Any]]:
    sides, unit = spacing_of(image)
    pixel_on_map = abs(image.georeference.affine.determinant) if image.georeference else None
    colours = class_colours(classes).tolist()
    for label, number, pixels, polygons in outlines.wholes():
        placed = [
            [place(np.concatenate([ring, ring[:1]])).tolist() for ring in outlines.simplified(polygon)]
            for polygon in polygons
        ]
        area, map_area = pixels * math.prod(sides), pixel_on_map and pixels * pixel_on_map
        values = (classes.names[label], number or None, pixels, area, f"{unit}^2", map_area)
        properties: dict[str, Any] = dict(zip(_FIELDS, values, strict=True))
        if is_geojson and image.georeference is None:  # As QuPath reads a class.
            classification = {"name": classes.names[label], "color": colours[label]}
            properties |= {"objectType": "annotation", "classification": classification}
        geometry = {"type": "MultiPolygon", "coordinates": placed}
        if is_geojson and len(placed) == 1:
            geometry = {"type": "Polygon", "coordinates": placed[0]}
        yield {"type": "Feature", "properties": properties, "geometry": geometry}


def _map_of(image: ImageSource) -> tuple[Placement, Any]:
    """How to put a ring on the image's map, and that map's coordinate system if it is known."""
    if image.georeference is None:
        return np.asarray, None
    if (transform := image.georeference.transform) is None:
        raise InputError(f"{image.name}: it has control points but no transform; warp it to get its polygons")
    return partial(_on_map, transform), image.georeference.crs


def _on_map(transform: np.ndarray, ring: np.ndarray) -> np.ndarray:
    # RFC 7946 winds outer rings anticlockwise, and a map's y usually points the other way from an image's.
    is_mirrored = transform[0, 0] * transform[1, 1] < transform[0, 1] * transform[1, 0]
    return ring[:: -1 if is_mirrored else 1] @ transform[:, :2].T + transform[:, 2]


def _in_degrees(on_map: Placement, crs: Any, ring: np.ndarray) -> np.ndarray:
    """GeoJSON can name only a system that has a code. Any other is left for longitude and latitude."""
    from rasterio.warp import transform as reproject

    along = np.concatenate([[0], np.abs(np.diff(ring, axis=0)).sum(axis=1).cumsum()])
    stops = np.union1d(along, np.arange(0, along[-1], _LONGEST_REPROJECTED_EDGE))
    corners = np.column_stack([np.interp(stops, along, coordinate) for coordinate in ring.T])
    return np.column_stack(reproject(crs, f"EPSG:{_WGS84}", *on_map(corners).T))
