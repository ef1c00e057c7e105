"""The features of GeoJSON, GeoPackage and Shapefile layers, and their coordinate systems."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labelfield.annotations.shapes.geometry import points
from labelfield.annotations.text import read_json
from labelfield.errors import InputError
from labelfield.images.geo_extra import geo_module

WGS84 = "EPSG:4326"
_DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile"}


class Feature(NamedTuple):
    properties: dict[str, Any]
    parts: list[tuple[str, list[np.ndarray]]]
    """Each a Polygon with its rings, or a LineString or Point with one array."""


class Layer(NamedTuple):
    path: Path
    name: str
    crs: str | None
    """An EPSG code or WKT, if the file states one."""
    features: list[Feature]


def read_layers(path: Path) -> list[Layer]:
    if path.suffix.lower() not in _DRIVERS:
        return [_geojson(path)]
    fiona, layers = geo_module("fiona", path), []
    try:
        for name in fiona.listlayers(path.absolute()):
            with fiona.open(
                path.absolute(), layer=name, enabled_drivers=[_DRIVERS[path.suffix.lower()]]
            ) as layer:
                if layer.schema["geometry"] != "None":  # QGIS keeps its styles in a plain table.
                    features = [_feature(feature.__geo_interface__) for feature in layer]
                    layers.append(Layer(path, name, layer.crs_wkt or None, features))
    except fiona.errors.FionaError as error:
        hint = "; a Shapefile needs its .shx and .dbf files" if path.suffix.lower() == ".shp" else ""
        raise InputError(f"{path}: cannot read the layer{hint}") from error
    return layers


def _geojson(path: Path) -> Layer:
    content = read_json(path)
    if isinstance(content, list):  # QuPath can write a bare list of features.
        content = {"features": content}
    features = [content] if content.get("type") == "Feature" else content["features"]
    crs = _crs(content["crs"]["properties"]["name"]) if content.get("crs") else None
    return Layer(path, path.stem, crs, [_feature(feature) for feature in features])


def _crs(name: str) -> str | None:
    """Only a code or WKT is taken from the file, since GDAL would follow a path or an address."""
    if re.match(r"[A-Z_]+\[", name):
        return None if name.startswith("LOCAL_CS") else name
    if name.endswith("CRS84"):
        return WGS84
    if match := re.search(r"EPSG\b.*?(\d+)$", name, re.IGNORECASE):
        return f"EPSG:{match[1]}"
    raise ValueError(f"its crs, {name!r}, is neither an EPSG code nor WKT")


def _feature(feature: dict[str, Any]) -> Feature:
    return Feature(dict(feature.get("properties") or {}), list(_parts(feature.get("geometry"))))


def _parts(geometry: dict[str, Any] | None) -> Iterator[tuple[str, list[np.ndarray]]]:
    if not geometry:
        return
    kind = geometry["type"]
    if kind == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _parts(member)
        return
    single = kind.removeprefix("Multi")
    for part in filter(None, geometry["coordinates"] if kind != single else [geometry["coordinates"]]):
        paths = {"Point": [[part]], "LineString": [part], "Polygon": part}[single]
        yield single, [points([corner[:2] for corner in path]) for path in paths]
