"""The features of GeoJSON, GeoPackage and Shapefile layers, and their coordinate systems."""

import json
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
_SHAPEFILE_SIGNATURE = (9994).to_bytes(4)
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
    if path.suffix.lower() not in (".gpkg", ".shp"):
        return [_geojson(path)]
    pyogrio = extra_module("pyogrio", "geo", path)
    try:
        layers = pyogrio.list_layers(_for_its_own_driver(path))
        # QGIS keeps its styles in a table with no geometry.
        return [_gdal_layer(path, name) for name, geometry in layers if geometry]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise _unreadable(path) from error


def _for_its_own_driver(path: Path) -> str:
    """The file's name for GDAL, which would otherwise open any format, even one that refers to a server.

    The prefixes also keep pyogrio from reading the path as a URL, in which "!" and ";" have a meaning.
    """
    if path.suffix.lower() == ".gpkg":
        return f"GPKG:{json.dumps(str(path.absolute()), ensure_ascii=False)}"
    with path.open("rb") as stream:
        if stream.read(len(_SHAPEFILE_SIGNATURE)) != _SHAPEFILE_SIGNATURE:
            raise _unreadable(path)
    return f"/vsisubfile/0,{path.absolute()}"


def _unreadable(path: Path) -> InputError:
    hint = "; a Shapefile needs its .shx and .dbf files" if path.suffix.lower() == ".shp" else ""
    return InputError(f"{path}: cannot read the layer{hint}")


def _gdal_layer(path: Path, name: str) -> Layer:
    pyogrio, shapely = (extra_module(library, "geo", path) for library in ("pyogrio", "shapely"))
    about, _, geometries, columns = pyogrio.raw.read(
        _for_its_own_driver(path), layer=name, force_2d=True, datetime_as_string=True
    )
    features = []
    rows = zip(
        shapely.from_wkb(geometries, on_invalid="fix"), *(one.tolist() for one in columns), strict=True
    )
    for geometry, *values in rows:
        # A column of numbers or truth values that has an empty cell comes as floats, with NaN there.
        cells = {
            key: bool(value) if kind == "bool" else value
            for key, kind, value in zip(about["fields"], about["dtypes"], values, strict=True)
            if value == value
        }
        stated = {"geometry": geometry.__geo_interface__ if geometry else None, "properties": cells}
        features.append(_feature(validated(stated, _Feature)))
    return Layer(path, name, about["crs"] and _crs(about["crs"]), features)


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
