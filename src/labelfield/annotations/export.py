"""Write a dataset as it was read, in a plain layout: images, masks, objects or boxes, and classes.txt."""

import math
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.shapes.geometry import pixel_bounds
from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.images.opening import open_stack
from labelfield.images.source import ComputedSource
from labelfield.outputs.palette import class_colours
from labelfield.outputs.rasters import write_raster
from labelfield.outputs.request import CLASS_LIST
from labelfield.runtime.tasks import map_tasks

# Larger images are streamed to tiled TIFF files, as a PNG must be held whole.
_MAX_PNG_PIXELS = 2**26
_STAGING, _LOCK = ".partial", ".lock"


def export_dataset(dataset: Dataset, folder: Path) -> None:
    """Write to a new or empty folder. If anything fails, nothing is left in it."""
    from filelock import FileLock, Timeout

    _check_empty(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=0):
            try:
                _check_empty(folder)
                _write_dataset(dataset, folder)
            finally:
                shutil.rmtree(folder / _STAGING, ignore_errors=True)
                with suppress(OSError):  # Windows keeps a file that is locked.
                    (folder / _LOCK).unlink()
    except Timeout as error:
        raise InputError(f"{folder}: another export is writing there") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from error


def _check_empty(folder: Path) -> None:
    """What a killed export has left does not count."""
    own = {folder / _STAGING, folder / _LOCK}
    if folder.exists() and not (folder.is_dir() and own.issuperset(folder.iterdir())):
        raise InputError(f"{folder}: it already exists; export to a new or empty folder")


def _write_dataset(dataset: Dataset, folder: Path) -> None:
    staging = folder / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    for name in {"images", dataset.kind, "boxes" if dataset.kind == "boxes" else "masks"}:
        (staging / name).mkdir(parents=True)
    (staging / CLASS_LIST).write_text("".join(f"{name}\n" for name in dataset.classes.names), "utf-8")
    list(map_tasks(partial(_write_sample, staging, dataset), dataset.samples, "Exporting"))
    for part in staging.iterdir():
        part.rename(folder / part.name)


def _write_sample(folder: Path, dataset: Dataset, sample: Sample) -> None:
    image, like = sample.image, open_stack(sample.image)
    is_small = len(image.grid) == 2 and math.prod(image.grid) <= _MAX_PNG_PIXELS
    is_plain = not (image.georeference or image.spacing or image.may_have_gaps)
    fits_png = is_small and is_plain and image.dtype == np.uint8 and image.bands in (1, 3)
    path = folder / "images" / f"{sample.stem}.{'png' if fits_png else 'tif'}"
    write_raster(path, like, like.slices, nodata=image.nodata)
    if sample.mask is None:
        _write_voc(folder / "boxes" / f"{sample.stem}.xml", sample, dataset.classes, path.name)
        return
    colours = class_colours(dataset.classes)
    path = folder / "masks" / f"{sample.stem}.{'png' if is_small else 'tif'}"
    palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
    write_raster(path, like, open_stack(ComputedSource(image, np.uint8, sample.mask)).slices, palette)
    if dataset.kind == "objects":
        numbers = open_stack(ComputedSource(image, np.uint32, sample.read_objects))
        write_raster(folder / "objects" / f"{sample.stem}.tif", like, numbers.slices)


def _write_voc(path: Path, sample: Sample, classes: Classes, image_name: str) -> None:
    def add(parent: Element, **fields: object) -> Element:
        for tag, value in fields.items():
            SubElement(parent, tag).text = str(value)
        return parent

    root = add(Element("annotation"), filename=image_name)
    height, width, bands = sample.image.shape
    add(SubElement(root, "size"), width=width, height=height, depth=bands)
    for box in sample.boxes:
        top, left, bottom, right = pixel_bounds(box[1:])
        item = add(SubElement(root, "object"), name=classes.names[box.label])
        add(SubElement(item, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")
