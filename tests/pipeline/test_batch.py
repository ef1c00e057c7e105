"""What a batch does to the folder that it writes to."""

import errno
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from stand_in import BrightestBand, blotches, table

from labelfield import InputError, Outputs, Segmenter, label_files
from labelfield.classes import Classes
from labelfield.images.opening import open_image
from labelfield.outputs.canvas import NpyFile
from labelfield.pipeline.each_image import for_each_stack
from labelfield.pipeline.stacks import label_stack
from labelfield.runtime.progress import watching

MODEL, REFINER = BrightestBand(), BrightestBand(score_count=1)


def picture(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blotches(30, 40, seed)).save(path)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def assert_masks_are_right(report):
    for image, mask in report.masks.items():
        np.testing.assert_array_equal(Image.open(mask), MODEL.label(open_image(image)).labels)


@pytest.fixture
def images(tmp_path):
    return [picture(tmp_path / "images" / f"{seed}.png", seed) for seed in range(6)]


def test_bad_files_are_reported_and_the_rest_finish(images, tmp_path):
    images[1].write_bytes(images[1].read_bytes()[:90])
    Image.new("LA", (9, 9), (1, 99)).save(images[2])
    images[3].unlink()
    report = label_files(MODEL, images, tmp_path / "out")
    assert set(report.failures) == set(images[1:4])
    assert all(image.name in message for image, message in report.failures.items())
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "0.png",
        "4.png",
        "5.png",
        "classes.txt",
    }
    assert_masks_are_right(report)


def test_equal_stems_get_names_of_their_own(tmp_path):
    names = ["a/x.png", "a/x.bmp", "b/X.png", "b/b_x.png", "b/y.png"]
    images = [picture(tmp_path / name, seed) for seed, name in enumerate(names)]
    report = label_files(MODEL, images, tmp_path / "out")
    assert [mask.stem for mask in report.masks.values()] == ["a_x_png", "a_x_bmp", "b_X_2", "b_x", "y"]
    assert_masks_are_right(report)


@pytest.mark.parametrize("name", ["3.png", "classes.txt", "_classes.csv", "areas.csv", "polygons/3.json"])
def test_a_file_of_the_users_stops_the_run_before_it_writes(images, tmp_path, name):
    theirs = tmp_path / "out" / name
    theirs.parent.mkdir(parents=True)
    theirs.write_text("hours of work")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=theirs.name):
        label_files(MODEL, images, tmp_path / "out", outputs=Outputs(areas=True, polygons=True))
    assert contents(tmp_path) == before


def test_inputs_and_corrected_masks_are_never_overwritten(images, tmp_path):
    with pytest.raises(InputError, match="this input"):
        label_files(MODEL, images, images[0].parent)
    out, outputs = tmp_path / "out", Outputs(probabilities=True)
    label_files(MODEL, images, out, outputs=outputs)
    with pytest.raises(InputError, match="this input"):
        label_files(REFINER, images, out, outputs=outputs, scores=out / "probabilities")
    Image.new("P", (40, 30)).save(out / "2.png")
    with pytest.raises(InputError, match="edited"):
        label_files(MODEL, images, out, resume=True)


def test_outputs_may_sit_beside_their_inputs_and_an_equal_class_list(tmp_path):
    (tmp_path / "classes.txt").write_bytes(theirs := b"\xef\xbb\xbfred\r\ngreen\r\nblue")
    report = label_files(MODEL, picture(tmp_path / "a.tif"), tmp_path)
    assert report.masks == {tmp_path / "a.tif": tmp_path / "a.png"}
    assert (tmp_path / "classes.txt").read_bytes() == theirs


def test_other_classes_may_replace_all_masks_but_not_some(images, tmp_path):
    other = BrightestBand(Classes(("x", "y", "z")))
    label_files(MODEL, images, tmp_path / "out")
    with pytest.raises(InputError, match="other classes"):
        label_files(other, images[:2], tmp_path / "out")
    label_files(other, images, tmp_path / "out")
    assert (tmp_path / "out/classes.txt").read_text() == "x\ny\nz\n"


def test_an_interrupted_run_resumes_to_the_same_files(images, tmp_path):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    out, outputs = tmp_path / "out", Outputs(areas=True, rank=True, polygons="coco")
    label_files(MODEL, images, out, outputs=outputs)
    uninterrupted = contents(out)
    shutil.rmtree(out)
    with watching(interrupt), pytest.raises(KeyboardInterrupt):
        label_files(MODEL, images, out, outputs=outputs)
    assert not list(out.glob(".partial*"))
    assert label_files(MODEL, images, out, outputs=outputs, resume=True).resumed == images[:3]
    assert contents(out) == uninterrupted


def test_resume_redoes_whatever_has_changed(images, tmp_path):
    out = tmp_path / "out"
    label_files(MODEL, images, out)
    picture(images[0], seed=99)
    (out / "1.png").unlink()
    with (out / ".labelfield.jsonl").open("a") as journal:
        journal.write('\n["half a li')
    assert label_files(MODEL, images, out, resume=True).resumed == images[2:]
    assert label_files(MODEL, images, out, resume=True).resumed == images
    assert not label_files(MODEL, images, out, resume=True, outputs=Outputs(overlay=True)).resumed
    assert not label_files(BrightestBand(tile_side=8, tile_margin=0), images, out, resume=True).resumed
    assert_masks_are_right(label_files(MODEL, images, out, resume=True))


def test_scores_are_found_by_stem(images, tmp_path):
    (tmp_path / "scores").mkdir()
    logits = np.random.default_rng(0).normal(size=(3, 30, 40))
    np.save(tmp_path / "scores/0.npy", logits)
    report = label_files(REFINER, images[:2], tmp_path / "out", scores=tmp_path / "scores")
    np.testing.assert_array_equal(Image.open(report.masks[images[0]]), logits.argmax(axis=0))
    assert "1.npy" in report.failures[images[1]]
    with pytest.raises(InputError, match="1 external model"):
        label_files(REFINER, images, tmp_path / "out")


def test_a_fault_of_the_model_stops_the_run(images, tmp_path, monkeypatch):
    def prepare(self, sample, cache):
        raise InputError("the weights are lost")

    monkeypatch.setattr(BrightestBand, "prepare", prepare)
    with pytest.raises(InputError, match="weights are lost"):
        label_files(MODEL, images, tmp_path / "out")


def test_other_classes_replace_everything_or_nothing(images, tmp_path):
    other, out, outputs = (
        BrightestBand(Classes(("x", "y", "z"))),
        tmp_path / "out",
        Outputs(areas=True, overlay=True),
    )
    label_files(MODEL, images, out, outputs=outputs)
    before = contents(out)
    with pytest.raises(InputError, match="other classes"):
        label_files(other, images, out)
    images[4].write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"4\.png"):
        label_files(other, images, out, outputs=outputs)
    assert len(label_files(BrightestBand(bands=5), images, out, outputs=outputs).failures) == 6
    assert contents(out) == before
    (out / "classes.txt").unlink()
    with pytest.raises(InputError, match="other classes"):
        label_files(other, images[:1], out)


def test_a_mask_belongs_to_its_image_wherever_that_moves(tmp_path):
    first, second = (picture(tmp_path / plate / "A01.png", seed) for seed, plate in enumerate("ab"))
    label_files(MODEL, first, tmp_path / "out")
    with pytest.raises(InputError, match="another image"):
        label_files(MODEL, second, tmp_path / "out", resume=True)
    assert_masks_are_right(label_files(MODEL, first.parent.rename(tmp_path / "moved"), tmp_path / "out"))


def test_resume_goes_by_content_and_sees_sidecars(images, tmp_path):
    out, outputs, status = tmp_path / "out", Outputs(areas=True), images[0].stat()
    images[1].with_suffix(".pgw").write_text("1\n0\n0\n-1\n500\n400\n")
    label_files(MODEL, images, out, outputs=outputs)
    os.utime(picture(images[0], seed=99), ns=(status.st_atime_ns, status.st_mtime_ns))
    images[1].with_suffix(".pgw").write_text("2\n0\n0\n-2\n500\n400\n")
    images[2].touch()
    assert label_files(MODEL, images, out, outputs=outputs, resume=True).resumed == images[2:]
    images[1].with_suffix(".pgw").unlink()
    label_files(MODEL, images, out)
    assert [path.name for path in out.glob("1.*")] == ["1.png"]


@pytest.mark.parametrize("names", [("red", "green", "blue"), ("x", "y", "z")])
def test_a_run_that_starts_during_another_harms_neither(images, tmp_path, names):
    out, outputs, reports = tmp_path / "out", Outputs(probabilities=True), []

    def run_another(stage, done, total):
        if done == 0:
            with watching(None):
                reports.append(label_files(BrightestBand(Classes(names)), images[3:], out, outputs=outputs))

    with watching(run_another):
        if names == MODEL.classes.names:
            reports.append(label_files(MODEL, images, out, outputs=outputs))
        else:
            with pytest.raises(InputError, match="other classes"):
                label_files(MODEL, images, out, outputs=outputs)
    assert (out / "classes.txt").read_text().split() == list(names)
    assert set(out.glob("*.png")) == set(reports[-1].masks.values())
    assert_masks_are_right(reports[-1])


def test_what_a_killed_run_left_is_cleared(images, tmp_path):
    left = picture(tmp_path / "out/.partial-0123456789ab/7.png")
    (left.parent / ".labelfield.lock").touch()
    theirs = picture(tmp_path / "out/.partial-results/7.png")
    label_files(MODEL, images[0], tmp_path / "out")
    assert (left.parent.exists(), theirs.exists()) == (False, True)


def test_a_full_disk_names_the_file_and_leaves_nothing(images, tmp_path, monkeypatch):
    def paste(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(NpyFile, "paste", paste)
    with pytest.raises(OSError, match="No space left") as failure:
        label_files(MODEL, images, tmp_path / "out", outputs=Outputs(probabilities=True))
    assert failure.value.filename == str(tmp_path / "out/probabilities/0.npy")
    assert not contents(tmp_path / "out")


def test_a_folders_masks_and_other_files_are_passed_over_by_name(images, tmp_path):
    mask, notes = picture(images[0].with_name("0_masks.png")), images[0].with_name("scan.czi")
    notes.touch()
    report = label_files(MODEL, images[0].parent, tmp_path / "out")
    assert (list(report.masks), set(report.passed_over)) == (images, {mask, notes})
    assert list(label_files(MODEL, [images[0], mask], tmp_path / "out").masks) == [images[0], mask]


def test_results_beside_their_images_are_not_labelled_in_turn(tmp_path):
    image = picture(tmp_path / "a.tif")
    label_files(MODEL, tmp_path, tmp_path)
    report = label_files(MODEL, tmp_path, tmp_path, resume=True)
    assert (report.masks, report.resumed) == ({image: tmp_path / "a.png"}, [image])
    assert "earlier run" in report.passed_over[tmp_path / "a.png"]
    image.unlink()
    with pytest.raises(InputError, match="this input"):
        label_files(MODEL, tmp_path, tmp_path)


def test_a_link_to_a_file_that_is_not_mounted_is_kept(images, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/0.png").symlink_to(tmp_path / "absent")
    with pytest.raises(InputError, match="not labelfield's"):
        label_files(MODEL, images, tmp_path / "out")


def test_a_file_that_cannot_be_moved_into_place_is_named(images, tmp_path):
    picture(tmp_path / "out/a.png").rename(tmp_path / "out/overlays")
    with pytest.raises(OSError, match="cannot write") as failure:
        label_files(MODEL, images, tmp_path / "out", outputs=Outputs(overlay=True))
    assert failure.value.filename == str(tmp_path / "out/overlays/0.png")


def test_no_table_describes_masks_that_another_run_has_replaced(images, tmp_path):
    out, outputs = tmp_path / "out", Outputs(areas=True)

    def run_another(stage, done, total):
        if done == total:
            with watching(None):
                label_files(BrightestBand(tile_side=8, tile_margin=0), images, out, outputs=outputs)

    with watching(run_another), pytest.raises(InputError, match="another run has replaced"):
        label_files(MODEL, images, out, outputs=outputs)
    counts = [np.bincount(np.ravel(Image.open(out / image.name)), minlength=3) for image in images]
    assert [int(row["pixels"]) for row in table(out / "areas.csv")] == np.ravel(counts).tolist()


def test_an_estimator_that_is_not_fitted_says_so(images, tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        label_files(Segmenter(), images, tmp_path / "out")


def test_one_file_of_scores_does_not_serve_several_images(images, tmp_path):
    np.save(tmp_path / "0.npy", np.random.default_rng(0).normal(size=(3, 30, 40)))
    with pytest.raises(InputError, match="6 images, but scores for 1"):
        for_each_stack(label_stack, REFINER, images, tmp_path / "0.npy")
