"""Fiji's regions of interest, and CVAT's own XML."""

import numpy as np
import pytest
import tifffile
from labelled_files import HEIGHT, WIDTH, extent, named, photo, refusal, write
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from labelfield import load_dataset
from labelfield.annotations.dataset import Box


def outline(left, top, right, bottom, **fields):
    return ImagejRoi.frompoints([[left, top], [right, top], [right, bottom], [left, bottom]], **fields)


@pytest.mark.parametrize("name", ["a.zip", "a.png_RoiSet.zip", "RoiSet.zip", "rois/a_rois.zip"])
def test_a_set_of_regions_is_objects(tmp_path, name):
    write(tmp_path, {"a.png": photo(), name: b""})
    oval = ImagejRoi(roitype=ROI_TYPE.OVAL, left=20, top=10, right=30, bottom=16, name="0013-0025")
    regions = [outline(2, 3, 8, 9, name="0006-0005"), outline(8, 3, 12, 9, name="0006-0010"), oval]
    roiwrite(tmp_path / name, regions, mode="w")
    dataset = load_dataset(tmp_path)
    objects = dataset.samples[0].read_objects()
    assert (dataset.kind, dataset.classes.names) == ("objects", ("background", "foreground"))
    assert [extent(objects == number) for number in (1, 2, 3)] == [
        (2, 3, 8, 9),
        (8, 3, 12, 9),
        (20, 10, 30, 16),
    ]
    assert (objects == 3).sum() == pytest.approx(np.pi * 5 * 3, abs=2)


def test_named_regions_with_a_hole(tmp_path):
    path = [0, 2, 2, 1, 12, 2, 1, 12, 12, 1, 2, 12, 4, 0, 5, 5, 1, 8, 5, 1, 8, 8, 1, 5, 8, 4]
    ring = ImagejRoi(roitype=ROI_TYPE.RECT, left=2, top=2, right=12, bottom=12, name="wall-1")
    ring.multi_coordinates, ring.shape_roi_size = np.array(path, np.float32), len(path)
    ring.tofile(write(tmp_path, {"a.png": photo()}) / "a.roi")
    mask = named(load_dataset(tmp_path))
    assert ((mask == "wall").sum(), mask[6, 6]) == (91, "background")
    assert "a.roi" in refusal(write(tmp_path, {"a.roi": ring.tobytes()[:70]}))


def test_regions_on_the_slices_of_a_stack(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.ones((5, HEIGHT, WIDTH), "u1"), imagej=True, metadata={"axes": "ZYX"}
    )
    roiwrite(
        tmp_path / "a.zip", [outline(2, 3, 8, 9, name="pore", z=1), outline(1, 1, 4, 4, name="pore-1", z=3)]
    )
    mask = named(load_dataset(tmp_path))
    assert (mask == "pore").sum(axis=(1, 2)).tolist() == [0, 36, 0, 9, 0]
    assert (mask == "").all(axis=(1, 2)).tolist() == [True, False, True, False, True]


def cvat(*images):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("road", "car"))
    return f"<annotations><meta><task><labels>{labels}</labels></task></meta>{''.join(images)}</annotations>"


def test_cvat_shapes(tmp_path):
    shapes = """<image name="a.png" width="32" height="24"><tag label="road"/>
        <polygon label="car" points="0,0;8,0;8,8;0,8" z_order="1" group_id="4"/>
        <polygon label="road" points="4,4;12,4;12,12;4,12" z_order="0"/>
        <mask label="car" rle="1, 2, 2, 1" left="20" top="2" width="3" height="2" group_id="4"/>
        <ellipse label="road" cx="24" cy="16" rx="6" ry="2" rotation="90"/></image>"""
    dataset = load_dataset(write(tmp_path, {"images/a.png": photo(), "annotations.xml": cvat(shapes)}))
    mask, objects = named(dataset), dataset.samples[0].read_objects()
    assert dataset.classes.names == ("background", "road", "car")
    assert (mask[6, 6], mask[10, 10], extent(mask[:, 16:] == "road")) == ("car", "road", (6, 10, 10, 22))
    assert (mask[2:4, 20:23] == "car").tolist() == [[False, True, True], [False, False, True]]
    assert objects[0, 0] == objects[2, 21] != objects[10, 10]


def test_cvat_boxes_and_subsets(tmp_path):
    box = '<box label="car" xtl="4" ytl="10" xbr="20" ybr="14" rotation="90"/>'
    images = (f'<image name="a.png" subset="{subset}">{box}</image>' for subset in ("Train", "Test"))
    write(
        tmp_path,
        {"images/Train/a.png": photo(), "images/Test/a.png": photo(), "annotations.xml": cvat(*images)},
    )
    [sample] = load_dataset(tmp_path, split="test").samples
    assert sample.image.path.parent.name == "Test"
    np.testing.assert_allclose(sample.boxes, [Box(1, 10, 4, 14, 20)])
    assert "lacks its ybr" in refusal(
        write(
            tmp_path,
            {
                "annotations.xml": cvat(
                    '<image name="Train/a.png"><box label="car" xtl="1" ytl="1" xbr="1"/></image>'
                )
            },
        )
    )


def test_a_region_that_is_named_after_its_image_has_no_class(tmp_path):
    for stem in ("liver", "kidney"):
        outline(2, 3, 8, 9, name=stem).tofile(write(tmp_path, {f"{stem}.png": photo()}) / f"{stem}.roi")
    assert load_dataset(tmp_path).classes.names == ("background", "foreground")
