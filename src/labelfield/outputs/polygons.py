"""Outlines as COCO, LabelMe or GeoJSON, each of which reads back to exactly the same labels."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import IGNORE_NAME, UNLABELLED, Classes
from labelfield.errors import InputError
from labelfield.images.geo_extra import geo_module
from labelfield.images.source import ImageSource
from labelfield.outputs.objects import Objects
from labelfield.outputs.outlines import trace_outlines

_LABELME_VERSION = "5.5.0"
_WGS84 = 4326
_LONGEST_REPROJECTED_EDGE = 256
"""In pixels. A straight line on one map is a curve on another."""


def write_labelme(
    path: Path, objects: Objects, classes: Classes, image: ImageSource, image_path: str
) -> None:
    """LabelMe has no holes: what lies in one is a later shape, which covers it."""
    shapes = (
        {
            "label": IGNORE_NAME if outline.label == UNLABELLED else classes.names[outline.label],
            "points": _inset(outline.rings[0]).tolist(),
            "group_id": None,
            "shape_type": "polygon",
            "flags": {},
        }
        for outline in trace_outlines(objects)
    )
    height, width, _ = image.shape
    head: dict[str, Any] = {
        "version": _LABELME_VERSION,
        "flags": {},
        "imagePath": image_path,
        "imageData": None,
    }
    _write(path, head | {"imageHeight": height, "imageWidth": width}, shapes=shapes)


def write_geojson(path: Path, objects: Objects, classes: Classes, image: ImageSource) -> None:
    """Coordinates are those of the image's map, which the file names, or else pixels from the top left."""
    head: dict[str, Any] = {"type": "FeatureCollection"}
    place: Callable[[np.ndarray], np.ndarray] = np.asarray
    direction = 1
    if (georeference := image.georeference) is not None:
        if (transform := georeference.transform) is None:
            raise InputError(f"{image.name}: it has control points but no transform; warp it to get GeoJSON")
        place = partial(_on_map, transform)
        # RFC 7946 winds outer rings anticlockwise, and a map's y points the other way from an image's.
        direction = 1 if np.linalg.det(transform[:, :2]) > 0 else -1
        if georeference.epsg is None:
            place = partial(_in_degrees, transform, _unnamed_crs(image))
        elif georeference.epsg != _WGS84:
            head["crs"] = {
                "type": "name",
                "properties": {"name": f"urn:ogc:def:crs:EPSG::{georeference.epsg}"},
            }

    def placed(ring: np.ndarray) -> list[list[float]]:
        return place(np.concatenate([ring, ring[:1]])[::direction]).tolist()

    features = (
        {
            "type": "Feature",
            "properties": {"class": classes.names[outline.label], "pixels": outline.area},
            "geometry": {"type": "Polygon", "coordinates": [placed(ring) for ring in outline.rings]},
        }
        for outline in trace_outlines(objects)
        if outline.label != UNLABELLED
    )
    _write(path, head, features=features)


def write_coco_part(path: Path, objects: Objects, image: ImageSource, image_path: str) -> None:
    """One image's share of a COCO file: its own entry on the first line, and then an annotation a line."""
    with path.open("w", encoding="utf-8") as stream:
        print(
            json.dumps({"file_name": image_path, "height": image.shape[0], "width": image.shape[1]}),
            file=stream,
        )
        for label, area, [ring] in trace_outlines(objects, join_holes=True):
            if label != UNLABELLED:
                box = [*ring.min(axis=0).tolist(), *np.ptp(ring, axis=0).tolist()]
                annotation = {"category_id": label + 1, "segmentation": [ring.ravel().tolist()]}
                print(json.dumps(annotation | {"area": area, "bbox": box, "iscrowd": 0}), file=stream)


def write_coco(path: Path, parts: Sequence[Path], classes: Classes) -> None:
    """Gather what `write_coco_part` wrote."""
    images = ({"id": number} | next(_lines(part)) for number, part in enumerate(parts, 1))
    annotations = (
        {"image_id": number} | entry
        for number, part in enumerate(parts, 1)
        for entry in _lines(part)
        if "area" in entry
    )
    _write(
        path,
        {
            "info": {},
            "categories": [{"id": number, "name": name} for number, name in enumerate(classes.names, 1)],
        },
        images=images,
        annotations=({"id": number} | entry for number, entry in enumerate(annotations, 1)),
    )


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8") as stream:
        yield from map(json.loads, stream)


def _inset(ring: np.ndarray) -> np.ndarray:
    """Move a ring a quarter of a pixel inwards, as LabelMe also fills the pixels that an outline touches."""
    headings = np.sign(np.diff(ring, axis=0, prepend=ring[-1:], append=ring[:1]))
    return ring + (headings[:-1] + headings[1:])[:, ::-1] * (-0.25, 0.25)


def _on_map(transform: np.ndarray, ring: np.ndarray) -> np.ndarray:
    return ring @ transform[:, :2].T + transform[:, 2]


def _in_degrees(transform: np.ndarray, crs: Any, ring: np.ndarray) -> np.ndarray:
    """GeoJSON can name only a system that has a code. Any other is left for longitude and latitude."""
    if not crs:
        return _on_map(transform, ring)
    from rasterio.warp import transform as reproject

    along = np.concatenate([[0], np.abs(np.diff(ring, axis=0)).sum(axis=1).cumsum()])
    stops = np.union1d(along, np.arange(0, along[-1], _LONGEST_REPROJECTED_EDGE))
    corners = np.column_stack([np.interp(stops, along, coordinate) for coordinate in ring.T])
    return np.column_stack(reproject(crs, f"EPSG:{_WGS84}", *_on_map(transform, corners).T))


def _unnamed_crs(image: ImageSource) -> Any:
    with geo_module("rasterio", image.name).open(image.path) as raster:
        return raster.crs if raster.crs and (raster.crs.is_projected or raster.crs.is_geographic) else None


def _write(path: Path, head: dict[str, Any], **lists: Iterable[dict[str, Any]]) -> None:
    """Write one JSON object, holding only one member of its long lists in memory at a time."""
    with path.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(head).removesuffix("}"))
        for key, members in lists.items():
            stream.write(f', "{key}": [')
            for number, member in enumerate(members):
                stream.write(("," if number else "") + "\n" + json.dumps(member))
            stream.write("\n]")
        stream.write("}\n")
