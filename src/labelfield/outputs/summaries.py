"""The files that cover a whole output folder: its class list, its tables and its COCO file."""

import io
from collections.abc import Mapping
from pathlib import Path

from labelfield.classes import Classes
from labelfield.outputs import request
from labelfield.outputs.areas import AREA_COLUMNS
from labelfield.outputs.folder import ClassList, Entry, OutputFolder, Staging
from labelfield.outputs.polygons import write_coco
from labelfield.outputs.request import Outputs
from labelfield.outputs.tables import join_csv, write_csv, write_rows


def class_list(classes: Classes, outputs: Outputs) -> ClassList:
    if outputs.original_values and classes.values not in (None, tuple(range(len(classes)))):
        text = io.StringIO()
        write_rows(text, [("Pixel Value", "Class"), *zip(classes.values or (), classes.names, strict=True)])
        return ClassList(request.VALUE_LIST, text.getvalue())
    return ClassList(request.CLASS_LIST, "".join(f"{name}\n" for name in classes.names))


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

    def parts(hidden: str) -> dict[Path, Path]:
        places = ((image, place) for image, entry in entries.items() for place in entry.files)
        return {image: folder.path / place for image, place in places if place.startswith(hidden)}

    facts = {image: entry.facts for image, entry in entries.items()}
    areas = ([image, *map(row.get, AREA_COLUMNS)] for image, own in facts.items() for row in own["areas"])
    ranks = ((image, mean, facts[image]["novelty"]) for image, mean in ranking(entries))
    novelties, places = unfamiliar(entries), outputs.summaries()
    writers = {
        request.AREAS: lambda path: write_csv(path, ("image", *AREA_COLUMNS), areas),
        request.OBJECTS: lambda path: join_csv(path, "image", parts(request.OBJECT_PARTS)),
        request.RANKING: lambda path: write_csv(path, ("image", "uncertainty", "novelty"), ranks),
        request.UNFAMILIAR: lambda path: write_csv(path, ("image", "novelty"), novelties.items()),
        request.COCO: lambda path: write_coco(path, [*parts(request.COCO_PARTS).values()], classes),
    }
    if not (novelties or folder.holds(request.UNFAMILIAR)):
        places.remove(request.UNFAMILIAR)
    staging = Staging(folder.staging, {place: place for place in places})
    for place in places:
        with staging.writing(place) as path:
            writers[place](path)
    if places:
        folder.commit([Entry("summaries", staging.digests(), {})], describing=entries.values())
    else:
        folder.commit([])  # Which restores a class list that was deleted.
