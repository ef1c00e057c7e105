"""Time what surrounds the model, beside the library that one would otherwise call.

Times are processor seconds on one thread, the least of two runs. labelfield reads an image a tile at a time,
as `predict` does, and the library reads it whole.
"""

import json
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import mrcfile
import nibabel
import numpy as np
import rasterio.features
import tifffile
import zarr
from PIL import Image
from scipy import ndimage
from skimage import measure

from benchmarks.harness.scratch import scratch_folder
from benchmarks.harness.tables import print_header, print_row
from labelfield import workers
from labelfield.classes import Classes
from labelfield.images.opening import open_stack
from labelfield.images.source import ArraySource
from labelfield.images.tiles import cut_tiles
from labelfield.outputs.measurements import measure_objects
from labelfield.outputs.objects import find_objects
from labelfield.outputs.outlines import Outlines
from labelfield.outputs.rasters import write_raster
from labelfield.outputs.vector_layers import write_geojson

Work = Callable[[], object]

CLASSES = Classes(("background", "thing"))
MASKS = {
    "small objects": ((1024, 1024), 2),
    "large objects": ((2048, 2048), 40),
    "a strip": ((32, 32768), 3),
    "a volume": ((128, 128, 128), 3),
}
"""Each one's shape, and the scale of its objects in pixels."""
_PROPERTIES = ("area", "axis_major_length", "bbox", "centroid", "intensity_mean")


def _save_tiff(path: Path, values: np.ndarray, **layout: object) -> None:
    tifffile.imwrite(path, values, photometric="minisblack", compression="zlib", maxworkers=1, **layout)


def _save_hdf5(path: Path, values: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values, compression=2)


LIBRARIES = {
    ".tif": (_save_tiff, partial(tifffile.imread, maxworkers=1)),
    ".png": (
        lambda path, values: Image.fromarray(values).save(path),
        lambda path: np.array(Image.open(path)),
    ),
    ".zarr": (lambda path, values: zarr.create_array(path, data=values), lambda path: zarr.open(path)[:]),
    ".h5": (_save_hdf5, lambda path: h5py.File(path)["data"][:]),
    ".nii.gz": (
        lambda path, values: nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), path),
        lambda path: np.asarray(nibabel.load(path).dataobj),
    ),
    ".mrc": (mrcfile.write, mrcfile.read),
}
"""How each container's own library saves an array, and loads it."""
FILES = {
    "PNG": (".png", "YX", (4096, 4096), {}),
    "tiled TIFF": (".tif", "YX", (4096, 4096), {"tile": (256, 256)}),
    "TIFF in strips of a row": (".tif", "YX", (2048, 8192), {"rowsperstrip": 1}),
    "TIFF of many bands": (".tif", "CYX", (200, 256, 256), {}),
    "TIFF of many slices": (".tif", "ZYX", (2000, 64, 64), {}),
    "Zarr": (".zarr", "ZYX", (256, 256, 256), {}),
    "HDF5": (".h5", "ZYX", (256, 256, 256), {}),
    "NIfTI": (".nii.gz", "ZYX", (256, 256, 256), {}),
    "MRC": (".mrc", "ZYX", (256, 256, 256), {}),
}


def blobs(shape: tuple[int, ...], scale: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape, np.float32), scale)
    return (noise > noise.std()).astype(np.uint8)


def object_tasks(mask: np.ndarray) -> Iterator[tuple[Work, Work]]:
    """Numbering, measuring and, in an image, outlining."""
    source, label = ArraySource(mask[..., None]), partial(measure.label, mask, connectivity=1)
    number = partial(find_objects, source, background=[0])
    yield lambda: number().runs.read(), label
    objects, numbers = number(), label()
    # scikit-image has no surface, and no hull for a flat object in a volume.
    properties = (*_PROPERTIES, "perimeter", "feret_diameter_max") if mask.ndim == 2 else _PROPERTIES
    yield (
        partial(measure_objects, objects, CLASSES, source, source),
        partial(measure.regionprops_table, numbers, mask, properties),
    )
    if mask.ndim == 2:
        path = scratch_folder() / "outlines.geojson"
        yield (
            partial(write_geojson, path, Outlines(source, objects, True), CLASSES, source),
            lambda: path.write_text(json.dumps(list(rasterio.features.shapes(mask, mask)))),
        )


def file_tasks(suffix: str, axes: str, shape: tuple[int, ...], layout: dict) -> Iterator[tuple[Work, Work]]:
    """Reading an image, and writing its labels."""
    (save, load), path = LIBRARIES[suffix], scratch_folder() / f"image{suffix}"
    mask = np.resize(blobs((1024, shape[-1]), 6), shape)
    save(path, 100 * mask + np.random.default_rng(0).integers(30, size=shape, dtype=np.uint8), **layout)

    def read() -> None:
        path.touch()  # So that nothing decoded is still kept.
        for image in open_stack(path, axes=axes).slices:
            for tile in cut_tiles(image.grid, 1024, 64):
                image.read(tile.window)

    yield read, partial(load, path)
    like, labels = open_stack(path, axes=axes), mask[0] if "C" in axes else mask
    slices = [ArraySource(plane) for plane in labels.reshape(-1, *shape[-2:])]
    name = f"labels{suffix.replace('.zarr', '.ome.zarr')}"
    yield (
        lambda: write_raster(scratch_folder() / name, like, slices),
        lambda: save(scratch_folder() / name, labels),
    )


def print_times(name: str, shape: tuple[int, ...], tasks: Iterator[tuple[Work, Work]]) -> None:
    seconds = [
        [min(timeit.repeat(work, timer=time.process_time, number=1, repeat=2)) for work in pair]
        for pair in tasks
    ]
    print_row(name, " x ".join(map(str, shape)), *(f"{ours:.2f} / {theirs:.2f}" for ours, theirs in seconds))


def print_tables() -> None:
    with workers(1):
        title = "Seconds for labelfield / scikit-image, or rasterio for outlines"
        print_header("mask", "shape", "number", "measure", "outline", title=title)
        for name, (shape, scale) in MASKS.items():
            mask = blobs(shape, scale)
            print_times(f"{name} ({ndimage.label(mask)[1]:,})", shape, object_tasks(mask))
        title = "Seconds for labelfield / the container's own library"
        print_header("file", "shape", "read", "write labels", title=title)
        for name, case in FILES.items():
            print_times(name, case[2], file_tasks(*case))
