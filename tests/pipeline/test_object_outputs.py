"""Objects, volumes and unfamiliar images, from files to files."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from stand_in import BrightestBand, NotBlack, Raster, blobs, blotches, prepared, table

from labelfield import Outputs, label_files
from labelfield.annotations.dataset import Dataset, Sample
from labelfield.classes import UNLABELLED
from labelfield.images.opening import open_image, open_stack
from labelfield.outputs import canvas
from labelfield.outputs.rasters import write_raster
from labelfield.pipeline import checkpoints
from labelfield.pipeline.each_image import for_each_stack
from labelfield.pipeline.evaluation import evaluate_pixels
from labelfield.pipeline.object_scores import ObjectScores, score_objects
from labelfield.pipeline.objects import label_objects, measure_labelling
from labelfield.pipeline.tiled import label_image
from labelfield.runtime.progress import watching

OBJECTS = Outputs(objects=True, areas=True, overlay=True)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def column(rows, name):
    return [float(row[name]) for row in rows]


def test_every_output_holds_the_same_objects(tmp_path, out):
    grey = 50 * blobs((70, 90)).astype(np.uint8)
    Image.fromarray(grey).save(tmp_path / "a.png")
    model, outputs = NotBlack(min_object_sizes=(1, 10)), replace(OBJECTS, polygons="geojson")
    label_files(model, tmp_path / "a.png", out, outputs=outputs, spacing="0.5um")

    pieces = ndimage.label(grey)[0]
    expected, count = ndimage.label(grey * (np.bincount(pieces.ravel())[pieces] >= 10))
    sizes, rows = np.bincount(expected.ravel())[1:], table(out / "objects.csv")
    assert count < pieces.max()
    np.testing.assert_array_equal(tifffile.imread(out / "objects/a.tif"), expected)
    assert column(rows, "area") == (sizes / 4).tolist()
    assert column(rows, "confidence") == pytest.approx([0.8] * count, abs=1e-4)
    assert {(row["image"], row["unit"]) for row in rows} == {(str(tmp_path / "a.png"), "µm")}
    assert (out / "objects.csv").read_bytes().startswith(b"\xef\xbb\xbfimage,")
    assert column(table(out / "areas.csv"), "objects") == [0, count]
    features = json.loads((out / "polygons/a.geojson").read_text())["features"]
    assert [feature["properties"]["pixels"] for feature in features] == sizes.tolist()
    [overlay] = (out / "overlays").iterdir()
    rims = (expected > 0) & ~ndimage.binary_erosion(expected, border_value=1)
    np.testing.assert_array_equal((np.array(Image.open(overlay)) == 255).all(axis=2), rims)

    labeller = prepared(model, open_image(grey))
    for found in (
        for_each_stack(label_objects, model, grey),
        measure_labelling(labeller, label_image(labeller, True)),
    ):
        np.testing.assert_array_equal(found.numbers, expected)
        assert ["image", *found.table] == list(rows[0])
        assert found.table["perimeter"] / 2 == pytest.approx(column(rows, "perimeter"))
    assert (
        for_each_stack(lambda one: label_objects(one, min_size=1), model, grey).numbers.max() == pieces.max()
    )


@pytest.mark.parametrize("labels_volumes", [False, True])
@pytest.mark.parametrize("finds_objects", [False, True])
def test_objects_are_numbered_through_each_volume_of_a_series(tmp_path, out, labels_volumes, finds_objects):
    series = np.zeros((2, 30, 40, 50), np.uint8)
    series[:, 2:28, 5:30, 5:30], series[1, 10:20, 5:15, 30:40], series[1, 29, 39, 49] = 10, 20, 30
    metadata = {"axes": "TZYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(tmp_path / "a.tif", series, imagej=True, resolution=(2, 2), metadata=metadata)
    model = NotBlack(labels_volumes=labels_volumes, finds_objects=finds_objects)
    label_files(model, tmp_path / "a.tif", out, outputs=replace(OBJECTS, probabilities=True))

    np.testing.assert_array_equal(tifffile.imread(out / "a.tif"), series > 0)
    np.testing.assert_array_equal(np.load(out / "probabilities/a.npy").argmax(axis=2), series > 0)
    numbers = series // 10 if finds_objects else (series > 0).astype(int) + (series == 30)
    np.testing.assert_array_equal(tifffile.imread(out / "objects/a.tif"), numbers)
    rows, areas = table(out / "objects.csv"), table(out / "areas.csv")
    assert column(rows, "volume") == ([8125, 8125, 500, 0.5] if finds_objects else [8125, 8625, 0.5])
    assert column(rows, "frame") == [1] + [2] * (len(rows) - 1)
    assert [(row["frame"], row["area"], row["unit"], row["objects"]) for row in areas[1::2]] == [
        ("1", "8125", "µm^3", "1"),
        ("2", "8625.5", "µm^3", str(len(rows) - 1)),
    ]
    assert (
        len(
            label_files(
                model, tmp_path / "a.tif", out, outputs=replace(OBJECTS, probabilities=True), resume=True
            ).resumed
        )
        == 1
    )


def test_images_and_volumes_share_a_table_and_old_models_keep_their_rows_of_slices(tmp_path, out):
    tifffile.imwrite(tmp_path / "flat.tif", np.eye(8, dtype=np.uint8))
    tifffile.imwrite(
        tmp_path / "deep.tif", np.ones((5, 8, 8), np.uint8), imagej=True, metadata={"axes": "ZYX"}
    )
    label_files(NotBlack(min_object_sizes=None), tmp_path, out, outputs=OBJECTS)
    assert [(row["volume"], row["area"]) for row in table(out / "objects.csv")] == [("320", "")] + [
        ("", "1")
    ] * 8
    areas = table(out / "areas.csv")
    assert column(areas[1::2], "slice") == [1, 2, 3, 4, 5, 1]
    assert column(areas[-2:], "objects") == [2, 8]


def test_a_volume_takes_scores(tmp_path, out):
    scores = np.random.default_rng(0).normal(size=(5, 3, 20, 30))
    (tmp_path / "scores").mkdir()
    np.save(tmp_path / "scores/a.npy", scores)
    np.save(tmp_path / "a.npy", np.stack([blotches(20, 30)] * 5))
    report = label_files(
        BrightestBand(score_count=1), tmp_path / "a.npy", out, scores=tmp_path / "scores", axes="ZYXC"
    )
    np.testing.assert_array_equal(tifffile.imread(report.masks[tmp_path / "a.npy"]), scores.argmax(axis=1))


def test_an_unfamiliar_image_is_named_ranked_first_and_given_no_error(tmp_path, out):
    for name, level in {"doubtful": 50, "empty": 0, "odd": 150}.items():
        grey = np.full((9, 9), level, np.uint8)
        grey[0] *= name != "odd"  # The model is surer of it than of the doubtful one.
        Image.fromarray(grey).save(tmp_path / f"{name}.png")
    report = label_files(NotBlack(), tmp_path, out, outputs=Outputs(rank=True, areas=True))
    assert report.unfamiliar == {tmp_path / "odd.png": pytest.approx(4 / 3)}
    assert [image.stem for image, _ in report.ranking] == ["odd", "doubtful", "empty"]
    assert [row["image"] for row in table(out / "unfamiliar.csv")] == [str(tmp_path / "odd.png")]
    errors = [(row["held_out_area_bias"], row["held_out_iou"]) for row in table(out / "areas.csv")]
    assert errors == [("", "0.9"), ("1.25", "0.5")] * 2 + [("", "")] * 2


def test_object_scores():
    truth = np.array([1, 1, 1, 1, 0, 2, 2, 3, 3, 0, 4, 4, 4, 0, 5, -1, -1, -1, 0])
    found = np.array([1, 1, 2, 2, 0, 3, 3, 3, 3, 0, 4, 4, 0, 0, 0, 5, 5, 0, 6])
    scores = score_objects([(truth[:11], found[:11]), (truth[11:], found[11:])])
    assert scores == ObjectScores(true=5, predicted=5, found=1, splits=1, merges=1, miscounted=0)
    assert scores.matched == 1 / 9


@pytest.mark.parametrize("shape", [(30, 40), (3, 30, 40)])
def test_evaluation_scores_objects_where_the_labels_have_them(shape):
    truth = np.zeros(shape, np.int32)
    truth[..., 2:9, 2:30], truth[..., 9:12, 2:30], truth[..., 20:25, 20:30] = 1, 2, 3
    mask = (truth > 0).astype(np.uint8)
    mask[..., 0, :] = UNLABELLED
    sample = Sample("a", Raster(truth), lambda at: mask[at.slices], objects=lambda at: truth[at.slices])

    def evaluated(sample, **options):
        return evaluate_pixels(NotBlack(**options), Dataset((sample,), NotBlack.classes, "objects"))

    assert evaluated(sample, finds_objects=True).objects.matched == 1
    merged, plain = evaluated(sample).as_dict(), evaluated(replace(sample, objects=None)).as_dict()
    assert [merged["objects"][name] for name in ("matched", "count_error", "merges")] == [2 / 3, 1 / 3, 1]
    assert plain == {name: value for name, value in merged.items() if name != "objects"}
    assert plain["accuracy"] == 1


@pytest.mark.parametrize("labels_volumes", [False, True])
def test_an_interrupted_volume_goes_on_where_it_stopped(tmp_path, out, monkeypatch, labels_volumes):
    monkeypatch.setattr(canvas, "_MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN", 0)
    shape = (30 if labels_volumes else 2, 40, 40)
    np.save(tmp_path / "a.npy", np.uint8(100 * blobs(shape, 0, 3) + 50 * blobs(shape, 1, 3)))
    model, steps = NotBlack(labels_volumes=labels_volumes, finds_objects=True), []
    outputs = Outputs(objects=True, probabilities=True, rank=True)

    def run(folder, stop_at=None, resume=True):
        def watch(stage, done, total):
            steps.append(total)
            if (stage, done) == ("Labelling tiles", stop_at):
                raise KeyboardInterrupt

        with watching(watch), suppress(KeyboardInterrupt):
            label_files(model, tmp_path / "a.npy", folder, outputs=outputs, axes="ZYX", resume=resume)
        return {path.name: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    whole = run(tmp_path / "whole")
    run(out, 3)
    run(out, 2)
    steps.clear()
    assert run(out) == whole
    assert max(steps) == 8 - 3 - 2
    run(out, 3, resume=False)
    assert run(out, resume=False) == whole
    assert max(steps) == 8


@pytest.mark.parametrize("suffix", [".nii.gz", ".ome.zarr", ".h5"])
def test_a_volume_comes_back_in_its_own_container_and_can_be_done_again(tmp_path, out, suffix):
    library = pytest.importorskip({".nii.gz": "nibabel", ".ome.zarr": "zarr", ".h5": "h5py"}[suffix])
    volume, image = np.uint8(blobs((6, 30, 40))), tmp_path / f"a{suffix}"
    stack = open_stack(volume, axes="ZYX", spacing="4x2x2um")
    if suffix == ".nii.gz":
        library.save(library.Nifti1Image(volume.T, np.diag([0.002, 0.002, 0.004, 1])), image)
    else:
        write_raster(image, stack, stack.slices)
    for resume in (False, False, True):
        report = label_files(NotBlack(), tmp_path, out, outputs=OBJECTS, resume=resume)
        assert (report.masks, report.resumed) == ({image: out / image.name}, [image] * resume)
    np.testing.assert_array_equal(open_image(out / image.name, raw=True).read()[..., 0], volume)
    numbers = open_image(out / "objects/a.tif", raw=True)
    np.testing.assert_array_equal(numbers.read()[..., 0], ndimage.label(volume)[0])
    assert numbers.spacing.to("um").sizes == pytest.approx((4, 2, 2))
