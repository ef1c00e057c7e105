"""Stacks with their masks, and the strokes of ilastik projects."""

import json
import pickle

import numpy as np
import pytest
import tifffile
from labelled_files import refusal, write

from labelfield import load_dataset
from labelfield.annotations.export import export_dataset
from labelfield.annotations.loading import as_dataset
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window

GRID = (6, 20, 28)
VOLUME = np.random.default_rng(0).integers(1, 255, GRID, np.uint8)
TRUTH = (VOLUME > 128).astype(np.uint8)


def sparse(*places):
    mask = np.full(GRID, 255, np.uint8)
    for place in places:
        mask[place] = TRUTH[place]
    return mask


def write_stack(path, values, axes="ZYX", **metadata):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, values, imagej=True, resolution=(4, 4), metadata={"axes": axes} | metadata)


def test_a_stack_is_one_sample(tmp_path):
    mask = sparse(1, 4)
    write_stack(tmp_path / "images/a.tif", VOLUME, spacing=2, unit="um")
    dataset = load_dataset(write(tmp_path, {"masks/a.tif": mask}))
    export_dataset(dataset, tmp_path / ".export")
    for [sample] in (pickle.loads(pickle.dumps(dataset.samples)), load_dataset(tmp_path / ".export").samples):
        assert (sample.stem, sample.image.spacing) == ("a", Spacing((2, 0.25, 0.25), "µm"))
        assert sample.labelled == (Window(1, 0, 0, 2, 20, 28), Window(4, 0, 0, 5, 20, 28))
        np.testing.assert_array_equal(sample.image.read()[..., 0], VOLUME)
        np.testing.assert_array_equal(sample.read_mask(Window(1, 2, 3, 5, 9, 9)), mask[1:5, 2:9, 3:9])
    planes = dataset.planes()
    assert ([plane.stem for plane in planes.samples], len(planes.unlabelled)) == (["a_2", "a_5"], 4)
    np.testing.assert_array_equal(planes.samples[1].read_mask(), TRUTH[4])
    np.testing.assert_array_equal(planes.samples[1].image.read()[..., 0], VOLUME[4])
    assert load_dataset(tmp_path, spacing="50x4x4nm").samples[0].image.spacing == Spacing((50, 4, 4), "nm")


def test_labelled_slices_are_found_in_every_plane():
    [sample] = as_dataset(VOLUME, sparse(2, np.s_[:, 7], np.s_[:, 2:9, 11]), axes="ZYX").samples
    assert sample.labelled == (
        Window(2, 0, 0, 3, 20, 28),
        Window(0, 7, 0, 6, 8, 28),
        Window(0, 2, 11, 6, 9, 12),
    )


def test_arrays_in_any_order_with_a_spacing():
    [sample] = as_dataset(VOLUME.T, TRUTH.T, axes="XYZ", spacing="3x1x1um").samples
    assert (sample.image.spacing, sample.labelled) == (Spacing((3, 1, 1), "µm"), None)
    np.testing.assert_array_equal(sample.read_mask(), TRUTH)
    np.testing.assert_array_equal(sample.image.read()[..., 0], VOLUME)


@pytest.mark.parametrize(("axes", "frames", "rank"), [("TYX", 6, 2), ("TZYX", 2, 3)])
def test_time_is_not_depth(tmp_path, axes, frames, rank):
    shape = (frames, *(3, 20, 28)[-rank:])
    write_stack(tmp_path / "images/a.tif", VOLUME.reshape(shape), axes)
    write_stack(tmp_path / "masks/a.tif", TRUTH)
    samples = load_dataset(tmp_path).samples
    assert [sample.stem for sample in samples] == [f"a_{number + 1}" for number in range(frames)]
    np.testing.assert_array_equal([sample.read_mask() for sample in samples], TRUTH.reshape(shape))


def test_objects_are_numbered_through_a_volume():
    mask = np.zeros(GRID, np.uint16)
    mask[1:5, 2:14, 4:20] = np.arange(1, 13).reshape(3, 4).repeat(4, 0).repeat(4, 1)
    dataset = as_dataset(VOLUME, mask, axes="ZYX")
    assert dataset.kind == "objects"
    np.testing.assert_array_equal(dataset.samples[0].read_objects(), mask)
    np.testing.assert_array_equal(dataset.planes().samples[2].read_objects(), mask[2])


def test_a_folder_of_slices_is_a_volume_if_told(tmp_path):
    write(tmp_path, {f"images/z{z + 8}.png": plane for z, plane in enumerate(VOLUME)})
    write(tmp_path, {"masks/z9.png": TRUTH[1], "masks/z12.png": TRUTH[4]})
    assert len(load_dataset(tmp_path)) == 2
    write(tmp_path, {".stack/truth.tif": sparse(1, 4)})
    for labels in (None, tmp_path / ".stack/truth.tif"):
        [sample] = load_dataset(tmp_path, labels=labels, axes="ZYX").samples
        np.testing.assert_array_equal(sample.read_mask(), sparse(1, 4))
        np.testing.assert_array_equal(sample.image.read()[..., 0], VOLUME)


def test_nifti_of_mixed_types_and_a_mask_that_is_flipped(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    place = np.diag([1.0, 1, 2, 1])
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / folder).mkdir()
    for stem, values in (("a", VOLUME), ("b", VOLUME * np.float32(900))):
        nibabel.save(nibabel.Nifti1Image(values.T, place), tmp_path / f"imagesTr/{stem}_0000.nii.gz")
        nibabel.save(nibabel.Nifti1Image(TRUTH.T, place), tmp_path / f"labelsTr/{stem}.nii.gz")
    np.testing.assert_array_equal(
        [sample.read_mask() for sample in load_dataset(tmp_path).samples], [TRUTH] * 2
    )
    nibabel.save(nibabel.Nifti1Image(TRUTH.T, place * [-1, 1, 1, 1]), tmp_path / "labelsTr/b.nii.gz")
    assert "b.nii.gz: it lies on another grid" in refusal(tmp_path)


def test_labels_inside_an_ome_zarr(tmp_path):
    zarr = pytest.importorskip("zarr")
    axes = [{"name": name, "type": "space"} for name in "zyx"]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    for place, values in (("a.ome.zarr", VOLUME), ("a.ome.zarr/labels/cells", TRUTH)):
        group = zarr.open_group(tmp_path / place, mode="a", zarr_format=2)
        group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
        group.create_array("0", shape=GRID, dtype="u1")[:] = values
    for path in (tmp_path, tmp_path / "a.ome.zarr"):
        np.testing.assert_array_equal(load_dataset(path).samples[0].read_mask(), TRUTH)


def test_labels_painted_on_the_planes_of_channels(tmp_path):
    write_stack(tmp_path / "images/a.tif", VOLUME[:2], "CYX")
    planes = np.stack([TRUTH[0], 2 * (VOLUME[0] < 60).astype(np.uint8)])
    dataset = load_dataset(write(tmp_path, {"masks/a.tif": planes}))
    np.testing.assert_array_equal(dataset.samples[0].read_mask(), planes.sum(axis=0))
    assert "a band for each class" in refusal(write(tmp_path, {"masks/a.tif": planes.clip(0, 1)}))


@pytest.mark.parametrize(
    ("axes", "image"),
    [("yxc", "a.png"), ("xyc", "a.png"), ("zyxc", "a.tif"), ("xyzc", "a.h5/v/raw"), ("zyxc", None)],
)
def test_the_strokes_of_an_ilastik_project(tmp_path, axes, image):
    h5py = pytest.importorskip("h5py")
    pixels = VOLUME if "z" in axes else VOLUME[0]
    strokes = np.zeros_like(pixels)
    strokes[..., 3, 2:9], strokes[..., 12:15, 20] = 1, 3

    def stored(values):
        return values[..., None].transpose(["zyxc"[-len(axes) :].index(axis) for axis in axes])

    with h5py.File(tmp_path / "p.ilp", "w") as project, h5py.File(tmp_path / "a.h5", "w") as raw:
        raw["v/raw"] = project["Input Data/local_data/id7"] = stored(pixels)
        project["PixelClassification/LabelNames"] = [b"cell", b"unused", b"resin"]
        project["PixelClassification/ClassifierFactory"] = np.void(b"cos\nabort\n(tR.")
        lane = project.create_group("Input Data/infos/lane0000/Raw Data")
        lane.update(filePath=f"C:\\gone\\{image}", shape=stored(pixels).shape, nickname="a", datasetId="id7")
        lane["location"] = "FileSystem" if image else "ProjectInternal"
        lane["axistags"] = json.dumps({"axes": [{"key": axis} for axis in axes]})
        blocks, length = project.create_group("PixelClassification/LabelSets/labels000"), len(stored(pixels))
        for number, (start, stop) in enumerate([(0, 4), (4, length)]):
            block = blocks.create_dataset(f"block{number:04}", data=stored(strokes)[start:stop])
            spans = [f"{start}:{stop}", *(f"0:{side}" for side in block.shape[1:])]
            block.attrs["blockSlice"] = f"[{','.join(spans)}]"
    if image in ("a.png", "a.tif"):
        write(tmp_path, {image: pixels})
    dataset = load_dataset(tmp_path / "p.ilp")
    [sample] = pickle.loads(pickle.dumps(dataset.samples))
    assert (dataset.classes.names, sample.stem) == (("cell", "unused", "resin"), "a")
    np.testing.assert_array_equal(sample.read_mask(), strokes - np.uint8(1))
    np.testing.assert_array_equal(sample.image.read()[..., 0], pixels)


def test_an_image_and_its_labels_in_one_hdf5_file(tmp_path):
    with pytest.importorskip("h5py").File(write(tmp_path, {"classes.txt": "x\ny"}) / "a.h5", "w") as file:
        file["raw"], file["truth"] = VOLUME, TRUTH
    dataset = load_dataset(tmp_path / "a.h5/raw", labels=tmp_path / "a.h5/truth", axes="ZYX")
    np.testing.assert_array_equal(dataset.samples[0].image.read()[..., 0], VOLUME)
    np.testing.assert_array_equal(dataset.samples[0].read_mask(), TRUTH)
    assert dataset.classes.names == ("x", "y")


@pytest.mark.parametrize("names", [("{}/imaging", "{}/segmentation"), ("volume-{}", "segmentation-{}")])
def test_the_names_of_medical_challenges(tmp_path, names):
    for case in range(2):
        for name, values in zip(names, (VOLUME, TRUTH ^ case), strict=True):
            write_stack(tmp_path / f"{name.format(case)}.tif", values)
    masks = [sample.read_mask() for sample in load_dataset(tmp_path).samples]
    np.testing.assert_array_equal(masks, [TRUTH, 1 - TRUTH])
