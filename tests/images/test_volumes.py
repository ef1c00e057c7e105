"""Volumes in arrays and in each container, read lazily and written back with their geometry."""

import json
import pickle

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from labelfield import InputError
from labelfield.images.listing import files_of, list_images
from labelfield.images.names import stem_of
from labelfield.images.opening import open_image, open_stack
from labelfield.images.spacing import Spacing
from labelfield.images.tiles import Window, cut_tiles
from labelfield.outputs import canvas, tiff
from labelfield.outputs.rasters import raster_suffix, write_raster

SERIES = np.random.default_rng(0).integers(4000, size=(2, 6, 20, 30), dtype=np.uint16)
VOLUME, VOXEL = SERIES[0], Spacing((2.0, 0.5, 0.25), "µm")
COLOURS = np.pad(np.array([[9, 9, 9], [200, 0, 0], [0, 200, 0]], np.uint8), ((0, 253), (0, 0)))
AFFINE = np.array([[0, -0.5, 0, 11], [0.25, 0, 0, -7], [0, 0, 2, 3], [0, 0, 0, 1]])


def assert_holds(source, expected):
    source, expected = pickle.loads(pickle.dumps(source)), expected.reshape(*source.grid, -1)
    np.testing.assert_array_equal(source.read(), expected)
    for tile in cut_tiles(source.grid, (4, 11, 17)[-len(source.grid) :], 1):
        np.testing.assert_array_equal(source.read(tile.window), expected[tile.window.slices])


def imagej(path, data, axes, **options):
    metadata = {"axes": axes, "unit": "micron", "spacing": 2}
    tifffile.imwrite(path, data, imagej=True, resolution=(4, 2), metadata=metadata, **options)


def ome_tiff(path, data, axes):
    sizes = {"PhysicalSizeZ": 2000, "PhysicalSizeZUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
    tifffile.imwrite(path, data, ome=True, compression="zlib", metadata={"axes": axes, **sizes})


def nifti(path, data, _axes):
    image = nibabel.Nifti1Image(data.T, AFFINE)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path)


def mrc(path, data, _axes):
    with mrcfile.new(path, data) as file:
        file.voxel_size, file.header.origin = (2500, 5000, 20000), (1, 2, 3)


def hdf5(path, data, axes):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("volume/data", data=data[..., None], chunks=True, compression=1)
        dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in axes.lower() + "c"]})
        dataset.attrs["element_size_um"] = VOXEL.sizes


def ome_zarr(path, data, axes, zarr_format=2):
    kinds = [{"name": "t", "type": "time"}] * ("T" in axes)
    kinds += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scales = [[1.0, 2, 0.5 * step, 0.25 * step][-len(axes) :] for step in (1, 2)]
    datasets = [
        {"path": f"s{level}", "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for level, scale in enumerate(scales)
    ]
    metadata = {"multiscales": [{"axes": kinds, "datasets": datasets}]}
    attributes = metadata if zarr_format == 2 else {"ome": {"version": "0.5", **metadata}}
    root = zarr.create_group(path, zarr_format=zarr_format, attributes=attributes)
    root.create_array("s0", data=data, chunks=(1, 4, 16, 16)[-len(axes) :])
    root.create_array("s1", data=data[..., ::2, ::2])


CONTAINERS = {
    "a.tif": (imagej, ".tif", tifffile.imread),
    "a.tiff": (ome_tiff, ".tif", tifffile.imread),
    "a.nii": (nifti, ".nii.gz", lambda path: np.asarray(nibabel.load(path).dataobj).T),
    "a.nii.gz": (nifti, ".nii.gz", lambda path: np.asarray(nibabel.load(path).dataobj).T),
    "a.mrc": (mrc, ".mrc", mrcfile.read),
    "a.h5": (hdf5, ".h5", lambda path: h5py.File(path)["exported_data"][..., 0]),
    "a.ome.zarr": (ome_zarr, ".ome.zarr", lambda path: zarr.open(path / "labels/labelfield/0")[:]),
    "a.zarr": (lambda *args: ome_zarr(*args, 3), ".ome.zarr", lambda path: zarr.open(path / "0")[:]),
}


def write_labels(folder, stack, labels):
    path = folder / f"labels{raster_suffix(stack, labels.dtype)}"
    slices = [open_image(plane) for plane in labels.reshape(-1, *labels.shape[-2:])]
    write_raster(path, stack, slices, COLOURS if labels.dtype == np.uint8 else None, 255)
    return path


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("axes", ["ZYX", "TZYX"])
def test_labels_go_back_in_the_container(tmp_path, name, axes):
    (write, suffix, read), data = CONTAINERS[name], SERIES if "T" in axes else VOLUME
    write(tmp_path / name, data, axes)
    [path] = list_images([tmp_path])
    stack, labels = open_stack(path), (data % 3).astype(np.uint8)
    assert (stem_of(path), stack.axes, stack.shape) == ("a", axes[:-2], data.shape[:-2])
    for frame, expected in zip(stack.frames, data.reshape(-1, *VOLUME.shape), strict=True):
        assert_holds(frame, expected)
        assert frame.spacing.to("µm") == VOXEL
    assert_holds(stack.slices[4], VOLUME[4])

    written = write_labels(tmp_path, stack, labels)
    assert written.name == "labels" + suffix
    np.testing.assert_array_equal(read(written), labels, strict=suffix != ".mrc")
    again = open_stack(written, raw=True)
    assert (again.axes, again.spacing.to("µm")) == (stack.axes, VOXEL)


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize(("dtype", "bands"), [("uint32", 1), ("uint8", 3), ("float32", 2)])
def test_other_results_and_a_given_spacing(tmp_path, name, dtype, bands):
    CONTAINERS[name][0](tmp_path / name, VOLUME, "ZYX")
    stack = open_stack(tmp_path / name, spacing="30x4x5nm")
    values = (VOLUME[..., None] * np.arange(50, 50 + bands)).astype(dtype)
    path = tmp_path / f"result{raster_suffix(stack, dtype, bands)}"
    write_raster(path, stack, [open_image(plane) for plane in values])
    written = open_image(path)
    np.testing.assert_array_equal(written.read(), values, strict=True)
    assert written.spacing.ratio(stack.spacing) == pytest.approx((1, 1, 1))


def test_nifti_keeps_its_affine_and_applies_its_slope(tmp_path):
    image = nibabel.Nifti1Image(VOLUME.T, AFFINE)
    image.header.set_slope_inter(0.5, -100)
    nibabel.save(image, tmp_path / "a.nii.gz")
    assert_holds(open_image(tmp_path / "a.nii.gz"), VOLUME / 2 - 100)
    written = nibabel.load(write_labels(tmp_path, open_stack(tmp_path / "a.nii.gz"), np.uint8(VOLUME % 3)))
    np.testing.assert_array_equal(written.affine, AFFINE)
    np.testing.assert_array_equal(written.get_fdata().T, VOLUME % 3)


def test_mrc_is_valid_and_imod_bytes_have_no_sign(tmp_path):
    mrc(path := tmp_path / "a.mrc", VOLUME.astype(np.int8), "ZYX")
    assert_holds(open_image(path), VOLUME.astype(np.int8))
    with path.open("r+b") as stream:
        stream.seek(152)
        stream.write(b"IMOD\0\0\0\0")
    assert_holds(open_image(path), VOLUME.astype(np.uint8))
    written = write_labels(tmp_path, open_stack(path), np.uint8(VOLUME % 3))
    assert mrcfile.validate(written)
    with mrcfile.open(written) as file:
        assert file.header.origin.item() == (1, 2, 3)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr_labels_follow_the_specification(tmp_path, zarr_format):
    ome_zarr(tmp_path / "a.zarr", VOLUME, "ZYX", zarr_format)
    path = write_labels(tmp_path, open_stack(tmp_path / "a.zarr"), np.uint8(VOLUME % 3))

    def metadata(folder):
        if zarr_format == 2:
            return json.loads((folder / ".zattrs").read_text())
        return json.loads((folder / "zarr.json").read_text())["attributes"]["ome"]

    [name] = metadata(path / "labels")["labels"]
    label, [source] = metadata(path / "labels" / name), metadata(tmp_path / "a.zarr")["multiscales"]
    [ours] = label["multiscales"]
    assert (ours if zarr_format == 2 else label)["version"] == {2: "0.4", 3: "0.5"}[zarr_format]
    assert label["image-label"]["colors"][1] == {"label-value": 1, "rgba": [200, 0, 0, 255]}
    assert ours["axes"] == source["axes"]
    for level, theirs in zip(ours["datasets"], source["datasets"], strict=True):
        assert level["coordinateTransformations"] == theirs["coordinateTransformations"]
    np.testing.assert_array_equal(zarr.open(path / "labels" / name / "1")[:], VOLUME[:, 1::2, 1::2] % 3)


@pytest.mark.parametrize("is_large", [False, True])
def test_tiff_keeps_the_order_of_its_axes_and_its_depth(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(tiff, "_MAX_UNTILED_PIXELS", 0 if is_large else 10**6)
    ome_tiff(tmp_path / "a.tif", SERIES.swapaxes(0, 1), "ZTYX")
    stack = open_stack(tmp_path / "a.tif")
    assert_holds(stack.frames[1], SERIES[1])
    with tifffile.TiffFile(write_labels(tmp_path, stack, np.uint8(SERIES % 3))) as written:
        np.testing.assert_array_equal(written.asarray(), SERIES.swapaxes(0, 1) % 3)
        pixels = tifffile.xml2dict(written.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"] == [2, 0.5, 0.25]


def test_a_calibrated_picture_keeps_its_pixel_size(tmp_path):
    assert raster_suffix(open_stack(VOLUME[0])) == ".png"
    with tifffile.TiffFile(write_labels(tmp_path, open_stack(VOLUME[0], spacing="2A"), VOLUME[0])) as written:
        assert (written.imagej_metadata["unit"], written.pages.first.resolution) == ("\\u00C5", (0.5, 0.5))
    assert open_image(tmp_path / "labels.tif").spacing == ((2, 2), "Å")


def test_hdf5_asks_what_it_cannot_tell(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["raw"], file["group/other"] = VOLUME, VOLUME[0]
    with pytest.raises(InputError, match="group/other, raw"):
        open_image(path)
    with pytest.raises(InputError, match="axes="):
        open_image(path / "raw")
    assert_holds(open_image(path / "raw", axes="XYZ"), VOLUME.T)
    assert files_of(path / "raw") == [path]


def test_numbered_slices_are_a_volume_only_when_the_user_says_so(tmp_path):
    for number, plane in enumerate(VOLUME, 8):
        Image.fromarray(plane).save(tmp_path / f"run2_z{number}.png")
    assert len(list_images([tmp_path])) == len(files_of(tmp_path)) == 6
    assert list_images([tmp_path], "ZYX") == [tmp_path]
    assert_holds(open_image(tmp_path, axes="ZYX"), VOLUME)
    (tmp_path / "run2_z10.png").unlink()
    with pytest.raises(InputError, match="missing between run2_z9"):
        open_image(tmp_path, axes="ZYX")


def test_numbered_stacks_stay_many_volumes(tmp_path):
    for number, volume in enumerate(SERIES):
        tifffile.imwrite(tmp_path / f"{number}.tif", volume)
    assert len(list_images([tmp_path], "ZYX")) == 2


@pytest.mark.parametrize("axis", range(3))
def test_planes_in_each_direction(axis):
    volume = open_image(np.ma.masked_less(VOLUME, 900), axes="ZYX", spacing=VOXEL)
    plane, window = volume.plane(3, axis), Window(1, 2, 5, 9)
    assert_holds(plane, VOLUME.take(3, axis))
    assert plane.spacing.sizes == tuple(np.delete(VOXEL.sizes, axis))
    np.testing.assert_array_equal(
        plane.missing(plane.read(window), window), VOLUME.take(3, axis)[window.slices] < 900
    )


def test_one_pixel_size_leaves_the_files_depth(tmp_path):
    imagej(tmp_path / "a.tif", VOLUME, "ZYX")
    assert open_image(tmp_path / "a.tif", spacing="100nm").spacing == ((2000, 100, 100), "nm")
    unknown = open_image(VOLUME, axes="ZYX", spacing="100nm")
    assert (unknown.spacing, unknown.plane(0).spacing) == (None, ((100, 100), "nm"))


def test_lazy_arrays_are_read_only_where_asked():
    dask_array, computed = pytest.importorskip("dask.array"), []

    def chunk(block_id):
        computed.append(block_id)
        return np.full((8, 100, 100), block_id[0], np.uint8)

    lazy = dask_array.map_blocks(
        chunk, chunks=((8,) * 50, (100,) * 9, (100,) * 9), meta=np.empty((0,) * 3, "u1")
    )
    volume = open_image(lazy, axes="ZYX")
    assert (volume.shape, computed) == ((400, 900, 900, 1), [])
    assert (volume.read(Window(16, 0, 0, 20, 50, 50)) == 2).all()
    assert computed == [(2, 0, 0)]
    assert_holds(open_stack(zarr.array(SERIES), axes="TZYX").frames[1], SERIES[1])
    assert open_image(zarr.array(SERIES), axes="CZYX").shape == (*VOLUME.shape, 2)


@pytest.mark.parametrize(("in_memory", "short_row"), [(2**20, 0), (0, 0), (0, 999)])
@pytest.mark.parametrize(("dtype", "bands"), [("uint32", 1), ("float32", 2)])
def test_canvas_takes_windows_in_any_order(tmp_path, monkeypatch, in_memory, short_row, dtype, bands):
    monkeypatch.setattr(canvas, "_MAX_BYTES_IN_MEMORY", in_memory)
    monkeypatch.setattr(canvas, "_SHORT_ROW_BYTES", short_row)
    values = np.moveaxis(SERIES[:bands], 0, -1).astype(dtype)
    sheet = canvas.Canvas(tmp_path / "scratch.npy", VOLUME.shape, dtype, bands)
    skipped, *tiles = cut_tiles(VOLUME.shape, (4, 9, 11))
    for core, _ in reversed(tiles):
        sheet.paste(0, core, values[core.slices])
    values[skipped.core.slices] = 0
    np.testing.assert_array_equal([image.read() for image in sheet.slices()], values, strict=True)
