"""Join the labels of separate slices into those of their volume."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample
from labelfield.annotations.files.index import FileIndex
from labelfield.classes import UNLABELLED
from labelfield.images.containers.slice_folders import numbered
from labelfield.images.listing import is_slice_folder
from labelfield.images.names import stem_of
from labelfield.images.opening import images_in, open_image
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window


def volume_sample(stem: str, volume: ImageSource, planes: Mapping[int, Sample]) -> Sample:
    """The class masks of `planes`, each at its z. The other slices are unlabelled."""
    labelled = tuple(
        window.through(0, z, z + 1)
        for z, plane in planes.items()
        for window in ((plane.image.bounds,) if plane.labelled is None else plane.labelled)
    )
    return Sample(stem, volume, partial(_read_planes, planes, volume.bounds), labelled=labelled)


def join_slice_folders(index: FileIndex, dataset: Dataset) -> Dataset:
    """If the user says that images have depth, a folder of numbered slices is one volume."""
    if dataset.kind != "masks" or any(len(sample.image.grid) == 3 for sample in dataset.samples):
        return dataset
    planes_in: dict[Path, dict[Path, Sample]] = defaultdict(dict)
    for sample in dataset.samples:
        file = sample.image.path or Path()
        planes_in[file.parent][file] = sample
    if not all(is_slice_folder(folder, index.options.axes) for folder in planes_in):
        return dataset
    samples = []
    for folder, planes in planes_in.items():
        volume = open_image(folder, axes="ZYX", spacing=index.options.given_spacing)
        files = numbered(images_in(folder)).values()
        at_depth = {z: planes[file] for z, file in enumerate(files) if file in planes}
        samples.append(volume_sample(stem_of(folder), volume, at_depth))
    index.diagnostics.decide("each folder of numbered slices is one volume")
    return replace(dataset, samples=tuple(samples))


def _read_planes(planes: Mapping[int, Sample], whole: Window, window: Window | None) -> np.ndarray:
    window = window or whole
    mask = np.full(window.shape, UNLABELLED, np.uint8)
    for z, plane in enumerate(mask, window.start[0]):
        if z in planes:
            plane[:] = planes[z].read_mask(window.face(0))
    return mask
