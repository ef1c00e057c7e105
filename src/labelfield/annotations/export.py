"""Write a dataset as it was read, in a plain layout: images, index masks or VOC boxes, and classes.txt."""

import shutil
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.shapes.geometry import pixel_bounds
from labelfield.classes import Classes
from labelfield.errors import InputError
from labelfield.images.source import DerivedSource, Stack
from labelfield.images.tiles import Window
from labelfield.outputs.palette import class_colours
from labelfield.outputs.png import write_png
from labelfield.outputs.request import CLASS_LIST
from labelfield.outputs.tiff import write_tiff
from labelfield.runtime.tasks import map_tasks

# Larger images are streamed to tiled TIFF files, as a PNG must be held whole.
_MAX_PNG_PIXELS = 2**26


def export_dataset(dataset: Dataset, folder: Path) -> None:
    """Write to a new or empty folder. If anything fails, nothing is left in it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: it already exists; export to a new or empty folder")
    staging = folder / ".partial"
    try:
        for name in ("images", "boxes" if dataset.kind == "boxes" else "masks"):
            (staging / name).mkdir(parents=True)
        (staging / CLASS_LIST).write_text("".join(f"{name}\n" for name in dataset.classes.names), "utf-8")
        list(map_tasks(partial(_write_sample, staging, dataset.classes), dataset.samples, "Exporting"))
        for part in staging.iterdir():
            part.rename(folder / part.name)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_sample(folder: Path, classes: Classes, sample: Sample) -> None:
    image = sample.image
    height, width, bands = image.shape
    is_small = height * width <= _MAX_PNG_PIXELS
    has_metadata = image.georeference or image.spacing or image.nodata is not None
    fits_png = is_small and image.dtype == np.uint8 and bands in (1, 3) and not has_metadata
    path = folder / "images" / f"{sample.stem}.{'png' if fits_png else 'tif'}"
    if fits_png:
        write_png(path, image.read())
    else:
        write_tiff(path, Stack((image,)), image, nodata=image.nodata)
    colours = class_colours(classes)
    if sample.mask is None:
        _write_voc(folder / "boxes" / f"{sample.stem}.xml", sample, classes, path.name)
    elif is_small:
        write_png(folder / "masks" / f"{sample.stem}.png", sample.read_mask(), colours)
    else:
        palette = np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
        write_tiff(folder / "masks" / f"{sample.stem}.tif", Stack((_MaskSource(sample),)), image, palette)


class _MaskSource(DerivedSource):
    def __init__(self, sample: Sample) -> None:
        super().__init__(sample.image)
        self.shape, self.dtype, self._sample = (*sample.image.shape[:2], 1), np.dtype(np.uint8), sample

    def read(self, window: Window | None = None) -> np.ndarray:
        return self._sample.read_mask(window)[..., None]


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
