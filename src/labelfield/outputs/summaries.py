"""The files that speak for a whole output folder: its class list, its tables and its COCO file."""

from collections.abc import Collection, Mapping
from pathlib import Path

from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.outputs.folder import Entry, OutputFolder, Staging
from labelfield.outputs.polygons import write_coco
from labelfield.outputs.request import AREAS, CLASS_LIST, COCO, RANKING, VALUE_LIST, Outputs
from labelfield.outputs.tables import AREA_COLUMNS, csv_text, write_csv


def check_class_list(
    folder: OutputFolder, classes: Classes, outputs: Outputs, stems: Collection[str]
) -> None:
    """Refuse a folder whose class list is the user's, or describes masks other than those of `stems`."""
    outdated = _outdated_lists(folder, classes, outputs)
    for place in outdated:
        if obstacle := folder.obstacle(place):
            raise InputError(obstacle)
    for place in folder.places if outdated else ():
        is_mask = "/" not in place and place.endswith((".png", ".tif"))
        if is_mask and Path(place).stem not in stems and (folder.path / place).exists():
            raise InputError(
                f"{folder.path}: it holds masks of other classes or values, such as {place}; "
                "choose another output folder"
            )


def write_class_list(folder: OutputFolder, classes: Classes, outputs: Outputs) -> None:
    place, text = _class_list(classes, outputs)
    for outdated in _outdated_lists(folder, classes, outputs):
        (folder.path / outdated).unlink()
    if not (folder.path / place).exists():
        staging = Staging(folder.staging, "classes")
        staging.file(place).write_bytes(text.encode())
        folder.commit(staging.entry())


def write_summaries(
    folder: OutputFolder, classes: Classes, outputs: Outputs, entries: Mapping[Path, Entry]
) -> list[tuple[Path, float]]:
    """Write the files that gather the images' entries. Return the ranking, if one is asked for."""
    staging, ranking = Staging(folder.staging, "summaries"), []
    if outputs.areas:
        rows = ([str(image), *row] for image, entry in entries.items() for row in entry.facts["areas"])
        write_csv(staging.file(AREAS), ("image", "slice", *AREA_COLUMNS), rows)
    if outputs.rank:
        ranking = [(image, entry.facts["uncertainty"]) for image, entry in entries.items()]
        ranking.sort(key=lambda ranked: -ranked[1])
        write_csv(
            staging.file(RANKING), ("image", "uncertainty"), ((str(image), mean) for image, mean in ranking)
        )
    if outputs.polygons == "coco":
        places = (place for entry in entries.values() for place in entry.files)
        write_coco(
            staging.file(COCO), [folder.path / place for place in places if place.endswith(".jsonl")], classes
        )
    if outputs.summaries():
        folder.commit(staging.entry())
    return ranking


def _class_list(classes: Classes, outputs: Outputs) -> tuple[str, str]:
    if outputs.original_values and classes.values not in (None, tuple(range(len(classes)))):
        return VALUE_LIST, csv_text(
            ("Pixel Value", "Class"), zip(classes.values or (), classes.names, strict=True)
        )
    return CLASS_LIST, "".join(f"{name}\n" for name in classes.names)


def _outdated_lists(folder: OutputFolder, classes: Classes, outputs: Outputs) -> list[str]:
    """The class lists in the folder that would misdescribe this run's masks."""
    wanted, text = _class_list(classes, outputs)
    return [
        place
        for place in (CLASS_LIST, VALUE_LIST)
        if (path := folder.path / place).exists()
        and (place != wanted or path.read_text("utf-8-sig", "replace").splitlines() != text.splitlines())
    ]
