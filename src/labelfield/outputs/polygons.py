"""Outlines for annotation tools: LabelMe and COCO."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import ERASER_NAME, IGNORE_NAME, UNLABELLED, Classes
from labelfield.outputs.outlines import Outlines

_LABELME_VERSION = "5.5.0"


def write_labelme(path: Path, outlines: Outlines, classes: Classes, image_path: str) -> None:
    """LabelMe has no holes: what lies in one is a later shape, which covers it."""

    def shape(name: str, ring: np.ndarray, number: int = 0) -> dict[str, Any]:
        [points] = outlines.simplified([_inset(ring)])
        group: dict[str, Any] = {"group_id": number or None, "shape_type": "polygon", "flags": {}}
        return {"label": name, "points": points.tolist(), **group}

    def shapes() -> Iterator[dict[str, Any]]:
        for label, number, _, [(outside, *holes)] in outlines.pieces():
            yield shape(IGNORE_NAME if label == UNLABELLED else classes.names[label], outside, number)
            if outlines.objects_only:
                yield from (shape(ERASER_NAME, hole[::-1]) for hole in holes)

    height, width = outlines.labels.grid
    image = {"imagePath": image_path, "imageData": None, "imageHeight": height, "imageWidth": width}
    write_json(path, {"version": _LABELME_VERSION, "flags": {}, **image}, shapes=shapes())


def write_coco_part(path: Path, outlines: Outlines, image_path: str) -> None:
    """One image's share of a COCO file: its own entry on the first line, and then an annotation a line."""
    height, width = outlines.labels.grid
    with path.open("w", encoding="utf-8") as stream:
        print(json.dumps({"file_name": image_path, "height": height, "width": width}), file=stream)
        for label, _, pixels, polygons in outlines.wholes(join_holes=True):
            rings = [ring for polygon in polygons for ring in outlines.simplified(polygon)]
            corners = np.concatenate(rings)
            box = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
            annotation = {"category_id": label + 1, "segmentation": [ring.ravel().tolist() for ring in rings]}
            print(json.dumps(annotation | {"area": pixels, "bbox": box, "iscrowd": 0}), file=stream)


def write_coco(path: Path, parts: Sequence[Path], classes: Classes) -> None:
    """Gather what `write_coco_part` wrote."""
    images = ({"id": number} | next(_lines(part)) for number, part in enumerate(parts, 1))
    annotations = (
        {"image_id": number} | entry
        for number, part in enumerate(parts, 1)
        for entry in _lines(part)
        if "area" in entry
    )
    numbered = ({"id": number} | entry for number, entry in enumerate(annotations, 1))
    categories = [{"id": number, "name": name} for number, name in enumerate(classes.names, 1)]
    write_json(path, {"info": {}, "categories": categories}, images=images, annotations=numbered)


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8") as stream:
        yield from map(json.loads, stream)


def _inset(ring: np.ndarray) -> np.ndarray:
    """Move a ring a quarter of a pixel inwards, as LabelMe also fills the pixels that an outline touches."""
    headings = np.sign(np.diff(ring, axis=0, prepend=ring[-1:], append=ring[:1]))
    return ring + (headings[:-1] + headings[1:])[:, ::-1] * (-0.25, 0.25)


def write_json(path: Path, head: dict[str, Any], **lists: Iterable[dict[str, Any]]) -> None:
    """Write one JSON object, holding only one member of its long lists in memory at a time."""
    with path.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(head).removesuffix("}"))
        for key, members in lists.items():
            stream.write(f', "{key}": [')
            for number, member in enumerate(members):
                stream.write(("," if number else "") + "\n" + json.dumps(member))
            stream.write("\n]")
        stream.write("}\n")
