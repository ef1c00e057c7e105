"""Whatever `predict` writes can be corrected and fed back: it reads as the same labels."""

import numpy as np
import pytest
from PIL import Image
from stand_in import BrightestBand, blotches

from labelfield import Outputs, label_files, load_dataset
from labelfield.classes import UNLABELLED, Classes
from labelfield.images.opening import open_image

MODEL = BrightestBand(Classes(("sky, blue", "forêt", "road"), values=(10, 20, 30)))
MAPS = ["EPSG:32633", "EPSG:4326", "+proj=laea +lat_0=52 +lon_0=11 +ellps=GRS80"]
FORMS = {
    "masks": Outputs(),
    "original values": Outputs(original_values=True),
    "labelme": Outputs(polygons="labelme"),
    "coco": Outputs(polygons="coco"),
    "geojson": Outputs(polygons="geojson"),
}


def write_geotiff(path, pixels, crs):
    rasterio = pytest.importorskip("rasterio")
    scale, corner = (1e-5, (15, 60)) if crs == "EPSG:4326" else (0.5, (500_000, 400_000))
    transform = rasterio.Affine(scale, 0, corner[0], 0, -scale, corner[1])
    with rasterio.open(path, "w", "GTiff", *pixels.shape[1::-1], 3, crs, transform, "uint8", 0) as raster:
        raster.write(np.moveaxis(pixels, 2, 0))


def named(labels, classes):
    return np.array([*classes.names, *[""] * (UNLABELLED + 1 - len(classes))])[labels]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("crs", [None, *MAPS])
def test_predictions_read_back(tmp_path, form, crs):
    images, out = tmp_path / "images", tmp_path / "out"
    images.mkdir()
    for seed in range(3):
        pixels = blotches(60, 90, seed)
        if crs is None:
            Image.fromarray(pixels).save(images / f"{seed}.png")
        else:
            pixels[20:30, 20:50] = 0
            write_geotiff(images / f"{seed}.tif", pixels, crs)
    label_files(MODEL, images, out, outputs=FORMS[form])

    dataset = load_dataset(images, labels=out / "polygons" if FORMS[form].polygons else out)
    assert len(dataset) == 3
    for sample in dataset.samples:
        expected = MODEL.label(open_image(sample.image.path)).labels
        np.testing.assert_array_equal(
            named(sample.read_mask(), dataset.classes), named(expected, MODEL.classes)
        )
