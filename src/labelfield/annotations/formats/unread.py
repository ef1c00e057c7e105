"""Labels that are recognised but not read, each with what to export instead."""

import re
from pathlib import Path

from labelfield.annotations.diagnostics import some
from labelfield.annotations.files.index import FileIndex
from labelfield.errors import InputError
from labelfield.images.names import unread_reason

# These would otherwise be taken for masks of classes.
_MISLEADING = {
    r"panoptic.*\.json$": "COCO panoptic files are not read; export instances, or masks of classes",
    r"^task-\d+-annotation-\d+-by-.*\.(png|npy)$": "Label Studio's brush pictures do not name their images; "
    "export JSON",
}
_BY_NAME = {
    r"_seg\.npy$": "Cellpose's _seg.npy files are pickles, which are never opened; save the masks as PNG",
    r"\.labeling$": "Labkit's own files are not read; export the labeling as TIFF",
    r"\.(qpproj|qpdata)$": "QuPath's own files are not read; export the objects as GeoJSON",
    r"\.(nrrd|nhdr|mha|mhd)$": "3D Slicer's and ITK's own files are not read; export a label map as NIfTI",
    r"\.(am|mod|model)$": "models of Amira, IMOD and MIB are not read; export the labels as TIFF",
    r"\.(xcf|psd|kra)$": "layered pictures are not read; export the layer of labels as PNG",
    r"\.(mat|npz|pkl|pickle)$": "MATLAB files, NumPy archives and pickles are not read; save masks as TIFF",
    r"\.(kml|kmz|gml|dxf)$": "this kind of vector layer is not read; export GeoPackage or GeoJSON",
    r"\.ndpa$": "NDP.view's annotations are not read; convert them to GeoJSON",
    r"_cp_outlines\.txt$": "Cellpose's outlines are not read; save the masks as PNG",
    r"(annotation|label|mask|rle).*\.csv$": "labels in a table are not read; export COCO or masks",
    r"\.(zip|tar|tgz|tar\.gz|7z|rar)$": "unpack the archive first",
}
_BY_CONTENT = {
    rb'"_via_|"shape_attributes"': "VIA's own JSON is not read; export COCO",
    rb'"classTitle"': "Supervisely's own JSON is not read; export COCO or masks",
    rb'"dm_format_version"|"items"\s*:\s*\[': "Datumaro's JSON is not read; export COCO",
    rb"<ASAP_Annotations|<Annotations\s": "the XML of ASAP and ImageScope is not read; convert it to GeoJSON",
    rb'"coordinates"\s*:\s*\{': "Create ML's JSON is not read; export COCO",
    rb"<CellCounter_": "Cell Counter's markers are not read; outline the cells in Fiji's ROI Manager",
}


def refuse_misleading(index: FileIndex, masks: list[Path]) -> None:
    """Raise InputError if the supposed masks are another tool's pictures."""
    folders = {mask.parent.name for mask in masks}
    _refuse_by_name([*masks, *(file for file in index.labels(".json") if file.stem in folders)], _MISLEADING)


def refuse_unread(index: FileIndex) -> None:
    """Raise InputError if the data holds labels of a kind that is not read."""
    for file in index.labels(".json", ".xml"):
        opening = index.opening(file)
        for sign, remedy in _BY_CONTENT.items():
            if re.search(sign, opening):
                raise InputError(f"{file}: {remedy}")
    _refuse_by_name(index.label_files, _BY_NAME)
    for file in index.label_files:
        if reason := unread_reason(file):
            raise InputError(f"{file}: no labels found, and {reason}")


def note_unread_images(index: FileIndex) -> None:
    """Record the images and masks of a type that is not read, in data that has others too."""
    for file in index.label_files + index.image_files * index.is_apart:
        if reason := unread_reason(file):
            index.diagnostics.skip(f"files of another type ({reason})", file.name)


def _refuse_by_name(files: list[Path], remedies: dict[str, str]) -> None:
    for pattern, remedy in remedies.items():
        if found := [file for file in files if re.search(pattern, file.name.lower())]:
            raise InputError(f"{some(found, 2)}: {remedy}")
