"""Vector layers over rasters: in map coordinates over GeoTIFFs, or in pixels over any other image."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.annotations.diagnostics import Diagnostics, some
from labelfield.annotations.files.index import FileIndex
from labelfield.annotations.files.json_files import json_files
from labelfield.annotations.files.naming import fold, split_named, without_mask_affix
from labelfield.annotations.files.pairing import ImageFinder
from labelfield.annotations.files.splits import Splits, choose_split
from labelfield.annotations.formats.vector_layers import WGS84, Feature, Layer, read_layers
from labelfield.annotations.options import Options, Undrawn
from labelfield.annotations.shapes.assembly import MANY_SHAPES, assemble
from labelfield.annotations.shapes.drawings import Drawing, Shape, Tool, join_groups
from labelfield.annotations.shapes.geometry import Area, Polygon, rectangle, stroke
from labelfield.annotations.text import validated
from labelfield.classes import BACKGROUND, FOREGROUND, clean_name
from labelfield.errors import InputError, option
from labelfield.images.source import ImageSource

_CLASS_FIELDS = "class classname class_name classification label category class_id classid"
# A GIS or QuPath fills these in by itself.
_AUTOMATIC_FIELD = re.compile(r"(ogc_)?fid|object_?(id|type)|islocked|measurements|(shape_)?(area|leng(th)?)")
_LINE_WIDTH = 1.5  # The least, in round figures, that leaves no gap in any direction.


def find(index: FileIndex) -> list[Path]:
    return sorted(index.labels(".geojson", ".gpkg", ".shp") + json_files(index, "vector"))


def read(index: FileIndex, files: list[Path]) -> Dataset:
    """A file named after an image labels that image. Any other labels every image that it meets."""
    finder = ImageFinder(index)
    own = {file: finder.namesake(file) if without_mask_affix(fold(file.stem)) else None for file in files}
    splits = Splits(index)

    def splits_of(file: Path, image: Path | None) -> set[str]:
        named = None if own[file] or file == index.label_root else split_named(file.stem)
        return splits.of(file, image) or ({named} if named else set())

    def images_of(file: Path) -> list[Path | None]:
        split = index.folder_split(file)
        shared = [image for image in index.images if not split or index.folder_split(image) in (split, None)]
        return [own[file]] if own[file] or not shared else [*shared]

    rows = [((file, image), splits_of(file, image)) for file in files for image in images_of(file)]
    layers: dict[Path, list[_NamedLayer]] = {}
    files_of = defaultdict(list)
    for file, image in choose_split(index, rows):
        files_of[image].append(file)
        if file not in layers:
            layers[file] = []
            with index.diagnostics.reading(file):
                layers[file] = [_NamedLayer(index, layer, bool(own[file])) for layer in read_layers(file)]
    drawings = [
        Drawing(found[0], image, partial(_shapes, [layer for file in found for layer in layers[file]]), False)
        for image, found in files_of.items()
    ]
    every = [layer for found in layers.values() for layer in found]
    has_cells = any(layer.has_detections for layer in every)
    # Regions drawn on a map are samples of their classes, but objects are outlined until none is left.
    is_complete = index.options.kind == "objects" or has_cells or all(layer.outlines_many for layer in every)
    undrawn: Undrawn | None = None if is_complete else "unlabelled"
    return assemble(index, drawings, undrawn=undrawn, many=0 if has_cells else MANY_SHAPES)


def _shapes(layers: list[_NamedLayer], image: ImageSource) -> list[Shape]:
    return [shape for layer in layers for shape in layer.shapes_on(image)]


class _NamedLayer:
    """A layer's labelled parts, with all their corners in one array so that they are moved together."""

    def __init__(self, index: FileIndex, layer: Layer, has_own_image: bool) -> None:
        self._path, self._crs, self._diagnostics = layer.path, layer.crs, index.diagnostics
        self._is_for_one_image = has_own_image or len(index.images) == 1
        field = _class_field(layer, index.options, index.diagnostics)
        features, is_qupath = sorted(layer.features, key=_is_detection), _from_qupath(layer)
        unnamed = FOREGROUND if has_own_image or is_qupath else layer.name
        if field is None:
            index.diagnostics.decide(f"a layer with no class attribute is one class: {unnamed}")
        self._parts = []
        corners = [np.empty((0, 2))]
        self.has_detections = any(map(_is_detection, layer.features))
        for number, feature in enumerate(features):
            name = _class_name(feature.properties.get(field) if field else unnamed)
            if self.has_detections:  # QuPath detects cells within annotations, and nowhere else.
                name = (name or FOREGROUND) if _is_detection(feature) else BACKGROUND
            if name is None:
                index.diagnostics.skip("features with no class", layer.path.name)
                continue
            for kind, paths in feature.parts:
                self._parts.append((number, name, kind, [len(path) for path in paths]))
                corners += paths
        self._corners = np.concatenate(corners)
        self._planes = [feature.z if is_qupath else None for feature in features]
        names = {name for _, name, _, _ in self._parts}
        self.outlines_many = is_qupath and len(names) == 1 and len(self._parts) >= MANY_SHAPES
        self._starts = np.cumsum([0, *(sum(lengths) for *_, lengths in self._parts)])
        self._projected: dict[str, np.ndarray] = {}

    def shapes_on(self, image: ImageSource) -> list[Shape]:
        corners = self._in_pixels(image) if self._parts else None
        if corners is None:
            return []
        low, high = (extreme.reduceat(corners, self._starts[:-1]) for extreme in (np.minimum, np.maximum))
        meets = np.isfinite(low + high) & (high >= 0) & (low <= image.grid[:-3:-1])
        shapes = []
        for index in np.flatnonzero(meets.all(axis=1)):
            number, name, kind, lengths = self._parts[index]
            own = corners[self._starts[index] : self._starts[index + 1]]
            paths = np.split(own, np.cumsum(lengths[:-1], dtype=int))
            tool: Tool = "area" if kind == "Polygon" else "stroke"
            shapes.append((number, Shape(name, _areas(kind, paths), tool, self._planes[number])))
        return join_groups(shapes)

    def _in_pixels(self, image: ImageSource) -> np.ndarray | None:
        place = image.georeference
        if place is None or (transform := place.transform) is None:
            return self._over_plain_image(image)
        is_geojson = self._path.suffix.lower().endswith("json")
        crs = self._crs or (WGS84 if is_geojson and (abs(self._corners) <= (180, 90)).all() else None)
        if crs and place.crs:
            on_map = self._reprojected(crs, place.crs, image.name)
        else:
            self._diagnostics.decide("a layer and its raster share a coordinate system if either states none")
            on_map = self._corners
        return (on_map - transform[:, 2]) @ np.linalg.inv(transform[:, :2]).T

    def _over_plain_image(self, image: ImageSource) -> np.ndarray | None:
        if not self._is_for_one_image:
            name = Path(image.name).name
            self._diagnostics.skip("images with no georeferencing and no layer of their name", name)
            return None
        # QGIS lays such an image below the x axis, and gives a layer over it the project's system.
        x, y = np.median(self._corners, axis=0)
        is_below = 0 < x < image.grid[-1] and 0 < -y < image.grid[-2] and np.ptp(self._corners, 0).min() > 4
        if self._crs and not is_below:
            raise InputError(f"{self._path}: it is in map coordinates, but {image.name} is not georeferenced")
        self._diagnostics.decide("coordinates over an image with no georeferencing are pixels")
        return self._corners * (1, -1) if y < 0 else self._corners

    def _reprojected(self, crs: str, target: Any, image_name: str) -> np.ndarray:
        import rasterio.warp

        if (key := target.to_wkt()) not in self._projected:
            try:
                with rasterio.Env():
                    moved = rasterio.warp.transform(crs, target, *self._corners.T)
            except Exception as error:  # GDAL's errors have no public class.
                raise InputError(f"{self._path}: cannot reproject it onto {image_name}: {error}") from error
            self._projected[key] = np.transpose(moved)
        return self._projected[key]


def _areas(kind: str, paths: list[np.ndarray]) -> list[Area]:
    if kind == "Polygon":
        return [Polygon(*paths)]
    if kind == "LineString":
        return stroke(paths[0], _LINE_WIDTH)
    corner = np.floor(paths[0][0])
    return rectangle(corner, corner + 1)


def _from_qupath(layer: Layer) -> bool:
    return any(feature.properties.keys() & {"objectType", "object_type"} for feature in layer.features)


def _is_detection(feature: Feature) -> bool:
    return any(feature.properties.get(key) in ("detection", "cell") for key in ("objectType", "object_type"))


def _class_field(layer: Layer, options: Options, diagnostics: Diagnostics) -> str | None:
    """The attribute that holds the class; None if the layer is all one class."""
    keys = (key for one in layer.features for key, value in one.properties.items() if value is not None)
    fields, given = {key.lower(): key for key in keys}, options.class_field
    for_display = {"color", "metadata"} if _from_qupath(layer) else set()
    entered = [key for key in fields if not (_AUTOMATIC_FIELD.fullmatch(key) or key in for_display)]
    if not layer.features or not (entered or given):
        return None
    only = entered if len(entered) == 1 and entered != ["id"] else []
    for key in [given.lower()] if given else [*_CLASS_FIELDS.split(), *only]:
        if key in fields:
            diagnostics.decide(f"classes come from the attribute {fields[key]!r} ({option('class_field')})")
            return fields[key]
    if options.binary and not given:
        return None
    cause = f"it has no attribute {given!r}" if given else "no attribute is plainly the class"
    remedy = f"choose from {some(fields.values(), 20)} with {option('class_field')}"
    raise InputError(f"{layer.path}: {cause}; {remedy}, or use {option('binary', True)} for one class")


def _class_name(value: Any) -> str | None:
    """QuPath's classification has a name and a colour, and GIS libraries save it again as JSON text."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("name") or ": ".join(validated(value.get("names", []), list[str]))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return clean_name(str(value)) if value is not None and str(value).strip() else None
