"""The features of GeoJSON, GeoPackage and Shapefile layers, and their coordinate systems."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from labelfield.annotations.shapes.geometry import points
from labelfield.annotations.text import read_json, validated
from labelfield.errors import InputError
from labelfield.images.files import extra_module

WGS84 = "EPSG:4326"
_DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile"}
_Single = Literal["Point", "LineString", "Polygon"]


class _Geometry(Struct):
    type: Literal[_Single, "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"]
    coordinates: list[Any] = []
    geometries: list[_Geometry] = []
    plane: dict[str, int] = {}


class _Feature(Struct):
    geometry: _Geometry | None = None
    properties: dict[str, Any] | None = None


class _NamedCrs(Struct):
    properties: dict[str, str]


class _Collection(Struct):
    features: list[_Feature]
    crs: _NamedCrs | None = None


class Feature(NamedTuple):
    properties: dict[str, Any]
    parts: list[tuple[str, list[np.ndarray]]]
    """Each a Polygon with its rings, or a LineString or Point with one array."""
    z: int
    """The slice that QuPath says it is on."""


class Layer(NamedTuple):
    path: Path
    name: str
    crs: str | None
    """An EPSG code or WKT, if the file states one."""
    features: list[Feature]


def read_layers(path: Path) -> list[Layer]:
    if (driver := _DRIVERS.get(path.suffix.lower())) is None:
        return [_geojson(path)]
    fiona, layers = extra_module("fiona", "geo", path), []
    try:
        for name in fiona.listlayers(path.absolute()):
            with fiona.open(path.absolute(), layer=name, enabled_drivers=[driver]) as layer:
                if layer.schema["geometry"] != "None":  # QGIS keeps its styles in a plain table.
                    features = [_feature(validated(feature.__geo_interface__, _Feature)) for feature in layer]
                    layers.append(Layer(path, name, layer.crs_wkt or None, features))
    except fiona.errors.FionaError as error:
        hint = "; a Shapefile needs its .shx and .dbf files" if path.suffix.lower() == ".shp" else ""
        raise InputError(f"{path}: cannot read the layer{hint}") from error
    return layers


def _geojson(path: Path) -> Layer:
    content = read_json(path)
    if isinstance(content, list):  # QuPath can write a bare list of features.
        content = {"features": content}
    elif isinstance(content, dict) and content.get("type") == "Feature":
        content = {"features": [content], "crs": content.get("crs")}
    elif isinstance(content, dict) and content.keys() & {"coordinates", "geometries"}:
        content = {"features": [{"geometry": content}], "crs": content.get("crs")}
    layer = validated(content, _Collection)
    crs = _crs(layer.crs.properties.get("name", "")) if layer.crs else None
    return Layer(path, path.stem, crs, [_feature(feature) for feature in layer.features])


def _crs(name: str) -> str | None:
    """Only a code or WKT is taken from the file, since GDAL would follow a path or an address."""
    if re.match(r"[A-Z_]+\[", name):
        return None if name.startswith("LOCAL_CS") else name
    if name.endswith("CRS84"):
        return WGS84
    # The first of a compound system's codes is the horizontal one.
    if match := re.search(r"(EPSG|ESRI)\b[^,]*?(\d+)(,|\+|$)", name.upper()):
        return f"{match[1]}:{match[2]}"
    raise ValueError(f"its crs, {name!r}, is neither an EPSG code nor WKT")


def _feature(feature: _Feature) -> Feature:
    geometry = feature.geometry or _Geometry("GeometryCollection")
    return Feature(feature.properties or {}, list(_parts(geometry)), geometry.plane.get("z", 0))


def _parts(geometry: _Geometry) -> Iterator[tuple[str, list[np.ndarray]]]:
    for member in geometry.geometries:
        yield from _parts(member)
    kind = geometry.type.removeprefix("Multi")
    for part in filter(None, geometry.coordinates if kind != geometry.type else [geometry.coordinates]):
        nested = [[part]] if kind == "Point" else [part] if kind == "LineString" else part
        if paths := list(filter(None, validated(nested, list[list[list[float]]]))):
            yield kind, [points([corner[:2] for corner in path]) for path in paths]
