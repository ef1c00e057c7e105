"""Objects and their measurements, against scikit-image and SciPy."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage import measure
from stand_in import Raster, blobs

from labelfield.classes import UNLABELLED, Classes
from labelfield.images.spacing import Spacing
from labelfield.outputs import depths, measurements, runs
from labelfield.outputs.objects import find_objects
from labelfield.outputs.specks import min_object_sizes

CLASSES = Classes(("background", "a", "b"))


def measured(labels, sides=None, pixels=None, **options):
    objects = find_objects(Raster(labels.astype(np.uint8)), background=[0], **options)
    image = Raster(labels if pixels is None else pixels, sides and Spacing(sides, "nm"))
    return objects.runs.read(), measurements.measure_objects(objects, CLASSES, image, Raster(labels / 2))


def balls(shape, *balls):
    places = np.moveaxis(np.indices(shape), 0, -1)
    return np.any([np.linalg.norm(places - centre, axis=-1) <= radius for *centre, radius in balls], axis=0)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("seed", range(15))
def test_objects_are_the_connected_pieces(ndim, seed, monkeypatch):
    monkeypatch.setattr(runs, "_PIXELS_AT_ONCE", 32)
    rng, values = np.random.default_rng(seed), np.uint8([0, 1, 2, UNLABELLED])
    labels = rng.choice(values, rng.integers(1, 14, ndim), p=rng.dirichlet([2, 2, 1, 0.3]))
    expected = measure.label(labels * (labels != UNLABELLED), connectivity=1)
    _, firsts, inverse = np.unique(np.append(0, expected), return_index=True, return_inverse=True)
    expected = firsts.argsort().argsort()[inverse[1:]].reshape(labels.shape)  # In reading order.
    objects = find_objects(Raster(labels), background=[0])
    np.testing.assert_array_equal(objects.runs.read(), expected)
    np.testing.assert_array_equal(objects.sizes, np.bincount(expected.ravel())[1:])
    np.testing.assert_array_equal(objects.labels[expected[expected > 0] - 1], labels[expected > 0])


@pytest.mark.parametrize("sides", [(0.25, 0.25), (3.0, 1.0), (1.0, 1.0, 1.0), (5.0, 2.0, 2.0)])
def test_measurements_agree_with_regionprops_across_tiles(sides, monkeypatch):
    ndim = len(sides)
    monkeypatch.setitem(measurements._TILE_SIDES, ndim, 17)
    monkeypatch.setattr(depths, "_FIRST_MARGIN", 1)
    shape = (110, 130) if ndim == 2 else (20, 26, 30)
    labels = np.where(blobs(shape, 1, 4 / ndim), 1, 2 * blobs(shape, 2, 5 / ndim))
    pixels = np.random.default_rng(0).integers(0, 60_000, shape, np.uint16)
    numbers, table = measured(labels, sides, pixels, min_sizes=[0, 5, 5] if ndim == 3 else ())

    regions = measure.regionprops(numbers, pixels, spacing=sides)
    assert len(regions) == len(table["number"]) > 10
    for index, region in enumerate(regions):
        row, padded = {name: column[index] for name, column in table.items()}, np.pad(region.image, 1)
        label = labels[region.slice][region.image][0]
        expected = {
            "number": region.label,
            "confidence": label / 2,
            "area" if ndim == 2 else "volume": region.area,
            "equivalent_diameter": region.equivalent_diameter_area,
            "axis_major_length": region.axis_major_length,
            "axis_minor_length": region.axis_minor_length,
            "intensity_mean_0": region.intensity_mean,
        }
        for axis, name in enumerate("zyx"[-ndim:]):
            expected[f"centroid_{name}"] = region.centroid[axis]
            expected[f"box_start_{name}"], expected[f"box_stop_{name}"] = region.bbox[axis::ndim]
        if ndim == 3:
            expected["surface"] = measure.mesh_surface_area(
                *measure.marching_cubes(padded, 0.5, spacing=sides)[:2]
            )
        elif sides[0] == sides[1]:
            expected["perimeter"] = region.perimeter
        narrowest = row.get("feret_diameter_min", min(np.multiply(region.image.shape, sides)))
        expected["thickness"] = min(2 * ndimage.distance_transform_edt(padded, sides).max(), narrowest)
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-5, abs=1e-5)
        assert (row["class"], row["unit"]) == (CLASSES.names[label], "nm")
        assert row["touches_edge"] == (0 in region.bbox[:ndim] or np.equal(region.bbox[ndim:], shape).any())
        if min(region.image.shape) > 2:  # scikit-image fills the hull with pixels, which can widen it.
            assert -1e-5 < region.feret_diameter_max - row["feret_diameter_max"] < max(sides) / 2


def test_the_greatest_feret_diameter_in_a_volume_is_that_of_its_farthest_voxels():
    sides = (3.0, 2.0, 1.0)
    numbers, table = measured(blobs((14, 14, 14), scale=1), sides)
    for index in range(numbers.max()):
        centres = np.argwhere(numbers == index + 1)
        middles = (centres[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3) * sides
        assert table["feret_diameter_max"][index] == pytest.approx(pdist(middles).max())


def test_feret_diameters_are_the_widest_and_narrowest_of_all_directions():
    sides, angles = (2.0, 1.0), np.linspace(0, np.pi, 3601)
    numbers, table = measured(blobs((80, 80), scale=3), sides, min_sizes=[0, 12])
    for index in range(numbers.max()):
        centres = np.argwhere(numbers == index + 1)
        middles = (centres[:, None] + np.vstack([np.eye(2), -np.eye(2)]) / 2).reshape(-1, 2) * sides
        widths = np.ptp(middles @ [np.sin(angles), np.cos(angles)], axis=0)
        assert table["feret_diameter_max"][index] == pytest.approx(widths.max(), rel=1e-5)
        assert table["feret_diameter_min"][index] == pytest.approx(widths.min(), rel=0.01)


def test_a_layer_and_a_disc_on_oblong_pixels():
    labels = np.zeros((60, 200), int)
    labels[2:7] = 1
    y, x = np.indices(labels.shape)
    labels[np.hypot(2 * (y - 34), x - 100) <= 44] = 2
    _, table = measured(labels, (2.0, 1.0))
    assert table["thickness"] == pytest.approx([10, 88], rel=0.02)
    assert table["perimeter"] == pytest.approx([2 * (199 + 8), np.pi * 88], rel=0.1)


def test_a_thickness_that_would_take_too_much_memory_is_left_blank(monkeypatch):
    monkeypatch.setitem(measurements._TILE_SIDES, 2, 32)
    monkeypatch.setattr(depths, "_MOST_PIXELS", 64**2)
    _, table = measured(balls((128, 128), (64, 64, 50), (120, 120, 5)))
    assert table["thickness"] == pytest.approx([np.nan, 10], rel=0.05, nan_ok=True)


@pytest.mark.parametrize("shape", [(5, 6), (4, 5, 6)])
def test_no_objects_give_an_empty_table(shape):
    numbers, table = measured(np.zeros(shape, int), split_touching=True)
    assert not numbers.any()
    assert {len(column) for column in table.values()} == {0}


def test_a_models_objects_may_touch_or_be_in_pieces_and_take_their_commonest_class():
    labels = np.uint8([[1, 2, 2, 2, 2, 0, 0, 2, 0, UNLABELLED, 1]])
    numbers = np.int32([[9, 9, 9, 4, 4, 4, 0, 9, 7, 4, 0]])
    objects = find_objects(Raster(labels), Raster(numbers), background=[0])
    np.testing.assert_array_equal(objects.runs.read(), [[1, 1, 1, 2, 2, 2, 0, 1, 0, 0, 0]])
    assert objects.labels.tolist() == [2, 2]


@pytest.mark.parametrize("radius", [6, 25])
def test_round_things_are_split_and_long_ones_are_not(radius):
    shape, r = (12 * radius, 9 * radius), radius
    y, x = np.indices(shape) / r
    chain = balls(shape, (2 * r, 2 * r, r), (2 * r, 3.7 * r, r), (3 * r, 5.1 * r, r))
    ellipse, bar = np.hypot(y - 6, (x - 4) / 3) < 1, (abs(y - 9 - x / 5) < 0.6) & (abs(x - 4) < 3)
    labels = chain | ellipse | bar
    assert measured(labels)[0].max() == 3
    numbers, table = measured(labels, split_touching=True)
    np.testing.assert_array_equal(numbers > 0, labels)
    assert table["area"] == pytest.approx([np.pi * r**2] * 3 + [ellipse.sum(), bar.sum()], rel=0.12)


def test_balls_are_split():
    labels = balls((20, 20, 34), (10, 10, 10, 7), (10, 10, 22, 7))
    assert measured(labels, split_touching=True)[1]["centroid_x"] == pytest.approx([10, 22], abs=0.5)


def test_the_least_size_follows_the_labels():
    mask = np.zeros((400, 400), np.uint8)
    mask[(np.indices(mask.shape) % 40 < 20).all(axis=0)] = 1
    mask[30::40, 30::40] = 2
    mask[25, 25:200:25] = 1  # Slips of the brush.
    _, squares, dots, absent = min_object_sizes([mask], 4)
    assert (100 < squares <= 200, dots, absent) == (True, 1, 1)
    assert min_object_sizes([mask[:40, :40]], 2)[1] <= 10
    assert min_object_sizes([np.where(mask == 1, 1, UNLABELLED).astype(np.uint8)], 2)[1] == 16
    assert set(measured(mask, min_sizes=[1, squares, dots])[1]["pixels"]) == {1, 400}
