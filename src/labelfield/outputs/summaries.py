"""The files that speak for a whole output folder: its class list, its tables and its COCO file."""

import io
from collections.abc import Mapping
from pathlib import Path

from labelfield.classes import Classes
from labelfield.outputs.areas import AREA_COLUMNS
from labelfield.outputs.folder import ClassList, Entry, OutputFolder, Staging
from labelfield.outputs.polygons import write_coco
from labelfield.outputs.request import (
    AREAS,
    CLASS_LIST,
    COCO,
    COCO_PARTS,
    OBJECT_PARTS,
    OBJECTS,
    RANKING,
    UNFAMILIAR,
    VALUE_LIST,
    Outputs,
)
from labelfield.outputs.tables import join_csv, write_csv, write_rows


def class_list(classes: Classes, outputs: Outputs) -> ClassList:
    if outputs.original_values and classes.values not in (None, tuple(range(len(classes)))):
        text = io.StringIO()
        write_rows(text, [("Pixel Value", "Class"), *zip(classes.values or (), classes.names, strict=True)])
        return ClassList(VALUE_LIST, text.getvalue())
    return ClassList(CLASS_LIST, "".join(f"{name}\n" for name in classes.names))


def is_unfamiliar(novelty: float | None) -> bool:
    return novelty is not None and novelty > 1


def unfamiliar(entries: Mapping[Path, Entry]) -> dict[Path, float]:
    """The images that are unlike anything in training, with their novelty, the greatest first."""
    novelties = ((image, entry.facts["novelty"]) for image, entry in entries.items())
    return dict(sorted((pair for pair in novelties if is_unfamiliar(pair[1])), key=lambda pair: -pair[1]))


def ranking(entries: Mapping[Path, Entry]) -> list[tuple[Path, float]]:
    """Each image with its uncertainty. The unfamiliar come first: a model can be sure and wrong there."""
    novelties = unfamiliar(entries)
    pairs = ((image, entry.facts["uncertainty"]) for image, entry in entries.items())
    return sorted(pairs, key=lambda pair: (-novelties.get(pair[0], 0), -pair[1]))


def write_summaries(
    folder: OutputFolder, classes: Classes, outputs: Outputs, entries: Mapping[Path, Entry]
) -> None:
    """Write the files that gather the images' entries."""

    def parts(hidden: str) -> dict[str, Path]:
        places = ((image, place) for image, entry in entries.items() for place in entry.files)
        return {str(image): folder.path / place for image, place in places if place.startswith(hidden)}

    novelties, places = unfamiliar(entries), outputs.summaries()
    if not (novelties or folder.holds(UNFAMILIAR)):
        places.remove(UNFAMILIAR)
    staging = Staging(folder.staging, {place: place for place in places})
    if outputs.areas:
        with staging.writing(AREAS) as path:
            areas = ((image, row) for image, entry in entries.items() for row in entry.facts["areas"])
            rows = ([str(image), *map(row.get, AREA_COLUMNS)] for image, row in areas)
            write_csv(path, ("image", *AREA_COLUMNS), rows)
    if outputs.objects:
        with staging.writing(OBJECTS) as path:
            join_csv(path, "image", parts(OBJECT_PARTS))
    if outputs.rank:
        with staging.writing(RANKING) as path:
            rows = ([str(image), mean, entries[image].facts["novelty"]] for image, mean in ranking(entries))
            write_csv(path, ("image", "uncertainty", "novelty"), rows)
    if UNFAMILIAR in staging:
        with staging.writing(UNFAMILIAR) as path:
            write_csv(path, ("image", "novelty"), ((str(image), value) for image, value in novelties.items()))
    if outputs.polygons == "coco":
        with staging.writing(COCO) as path:
            write_coco(path, list(parts(COCO_PARTS).values()), classes)
    if places:
        folder.commit([Entry("summaries", staging.digests(), {})], describing=entries.values())
    else:
        folder.commit([])  # Which restores a class list that was deleted.
