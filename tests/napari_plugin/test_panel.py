import subprocess
import sys
import threading
import time

import dask.array
import numpy as np
import pytest
import tifffile
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QOpenGLContext
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QOpenGLWidget
from stand_in import table

import labelfield
from labelfield.napari import placement, sparse
from labelfield.runtime.progress import track

LEFT = Qt.MouseButton.LeftButton
NASTY = '<b>&"x'
TRUTH = np.repeat([[0] * 48 + [1] * 48], 64, axis=0)


def halves(left=(200, 60, 40), right=(40, 90, 200), dtype=np.uint8):
    noise = np.random.default_rng(0).normal(0, 6, (*TRUTH.shape, len(left)))
    return (np.array([left, right])[TRUTH] + noise).clip(0).astype(dtype).squeeze()


def settle(panel):
    deadline = time.monotonic() + 300
    while not panel.settled:
        assert time.monotonic() < deadline, "the panel never came to rest"
        QApplication.processEvents()
        time.sleep(0.01)


def press(panel, button):
    QTest.mouseClick(button, LEFT)
    settle(panel)


def paint_halves(panel, strokes, position=()):
    for label, first in ((1, 2), (2, 50)):
        with strokes.block_history():
            for step in range(44):
                strokes.paint((*position, 10 + step, first + step), label)
    settle(panel)


def drag(viewer, start, end):
    """Draw with the mouse between two points of the world."""
    [canvas] = viewer.window._qt_window.findChildren(QOpenGLWidget)
    viewer.reset_view()
    camera = viewer.scene.camera
    offsets = (np.linspace(start, end, 5) - camera.center[-2:]) * camera.zoom
    points = [canvas.rect().center() + QPoint(round(x), round(y)) for y, x in offsets]
    QTest.mousePress(canvas, LEFT, pos=points[0])
    for point in points[1:]:
        QTest.qWait(20)
        QTest.mouseMove(canvas, point)
    QTest.mouseRelease(canvas, LEFT, pos=points[-1])


def tick_all(panel):
    settle(panel)
    for row in range(panel.images.ticks.count()):
        panel.images.ticks.item(row).setCheckState(Qt.CheckState.Checked)


def accuracy(viewer, position=()):
    return np.mean(viewer.layers["prediction"].data[position] == TRUTH + 1)


@pytest.fixture
def answer(monkeypatch):
    """Queue the paths that the next file dialogs give."""
    paths = []
    for dialog in ("getSaveFileName", "getOpenFileName"):
        monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(paths.pop(0)), ""))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(paths.pop(0)))
    return lambda *given: paths.extend(given)


@pytest.fixture
def painted(viewer, panel):
    viewer.add_image(halves(), name="a/b")
    settle(panel)
    paint_halves(panel, viewer.layers["a/b strokes"])
    return viewer.layers["a/b strokes"]


def test_mouse_strokes_give_a_model_whose_labels_the_command_line_repeats(viewer, panel, answer, tmp_path):
    Image.fromarray(halves()).save(tmp_path / "scene.png")
    viewer.open(tmp_path / "scene.png", plugin="napari", scale=(2, 3), translate=(100, -50))
    settle(panel)
    panel.classes.item(1).setText(NASTY)
    for row, x in enumerate((-44, 100)):
        panel.classes.setCurrentRow(row)
        drag(viewer, (120, x), (206, x + 129))
    settle(panel)
    assert viewer.layers["scene strokes"].data[30, [22, 70]].tolist() == [1, 2]
    assert accuracy(viewer) > 0.95
    assert np.array_equal(viewer.layers["prediction"].extent.world, viewer.layers["scene"].extent.world)
    doubt = viewer.layers["uncertainty"].data
    assert doubt[:, 46:50].mean() > doubt[:, 18:22].mean()

    answer(tmp_path / "model.lf")
    press(panel, panel.save_model_button)
    command = [sys.executable, "-m", "labelfield", "predict", "model.lf", "scene.png", "-o", "out"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert np.array_equal(
        np.array(Image.open(tmp_path / "out/scene.png")) + 1, viewer.layers["prediction"].data
    )
    assert (tmp_path / "out/classes.txt").read_text().splitlines() == ["class 1", NASTY]


def test_the_prediction_follows_a_new_class_and_its_undoing(viewer, panel, painted):
    before = viewer.layers["prediction"].data
    painted.selected_label, painted.brush_size = 3, 20
    painted.paint((50, 76), 3)
    settle(panel)
    assert panel.classes.count() == 3 and viewer.layers["prediction"].data[50, 76] == 3
    press(panel, panel.remove_button)
    assert "Erase the strokes" in panel.status.text()
    painted.undo()
    press(panel, panel.remove_button)
    assert np.array_equal(viewer.layers["prediction"].data, before)
    assert viewer.layers.selection.active is painted


def test_only_changed_strokes_retrain_and_only_when_wanted(viewer, panel, painted):
    first = panel.trained
    painted.refresh()
    settle(panel)
    panel.live.setChecked(False)
    painted.paint((5, 5), 1)
    settle(panel)
    assert panel.trained is first
    press(panel, panel.train_button)
    assert panel.trained is not first


def test_saved_strokes_are_a_data_set_and_open_again(viewer, panel, painted, answer, tmp_path):
    panel.classes.set_names(["left", NASTY])
    answer(*[tmp_path / "strokes"] * 3)
    press(panel, panel.save_strokes_button)
    dataset = labelfield.load_dataset(tmp_path / "strokes")
    [sample] = dataset.samples
    assert dataset.classes.names == ("left", NASTY) and np.array_equal(sample.image.read(), halves())
    assert np.array_equal(sample.read_mask(), np.choose(painted.data, [255, 0, 1]))
    press(panel, panel.save_strokes_button)
    assert "already exists" in panel.status.text()

    viewer.layers.clear()
    panel.classes.set_names(["x", "y", "z"])
    press(panel, panel.open_strokes_button)
    assert np.array_equal(viewer.layers["a_b strokes"].data, painted.data)
    assert panel.classes.names() == ("left", NASTY) and accuracy(viewer) > 0.95


def test_layers_as_bands_match_a_multiband_file(viewer, panel, answer, tmp_path):
    bands = halves((9000, 500), (9000, 700), np.uint16)
    (tmp_path / "in").mkdir()
    tifffile.imwrite(
        tmp_path / "in/cells.tif", bands.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}
    )
    (tmp_path / "in/broken.png").write_text("not a picture")
    viewer.add_image(bands, channel_axis=2, name=["flat", "telling"])
    tick_all(panel)
    panel.images.per_image.setValue(2)
    paint_halves(panel, viewer.layers["flat strokes"])
    assert "telling strokes" not in viewer.layers and accuracy(viewer) > 0.95

    answer(tmp_path / "in", tmp_path / "out")
    press(panel, panel.folder_button)
    [mask] = (tmp_path / "out").glob("cells.*")
    assert np.array_equal(np.array(Image.open(mask)) + 1, viewer.layers["prediction"].data)
    assert len(table(tmp_path / "out/areas.csv")) == 2
    assert "1 failed" in panel.status.text() and "broken.png" in panel.status.text()

    viewer.layers["telling"].translate = (0, 30)
    press(panel, panel.train_button)
    assert "does not lie over" in panel.status.text()


def test_a_second_image_is_labelled_from_strokes_on_the_first(viewer, panel, painted):
    second = viewer.add_image(halves()[:, ::-1][:40], name="second")
    tick_all(panel)
    QTest.keyClick(panel.images.in_view, Qt.Key.Key_Down)
    settle(panel)
    assert second.visible and not painted.visible and not viewer.layers["a/b"].visible
    assert np.mean(viewer.layers["prediction"].data == 2 - TRUTH[:40]) > 0.95
    second.scale = (4, 4)
    assert tuple(viewer.layers["prediction"].scale) == tuple(viewer.layers["second strokes"].scale) == (4, 4)


def test_a_stack_is_labelled_where_the_slider_is(viewer, panel):
    grey = halves((60,), (180,))
    viewer.add_image(np.stack([grey, grey, grey[:, ::-1]]), name="stack", scale=(5, 1, 1))
    settle(panel)
    paint_halves(panel, viewer.layers["stack strokes"], (0,))
    viewer.dims.set_point(0, 10)
    settle(panel)
    assert accuracy(viewer, 2) < 0.05 and viewer.layers["prediction"].data[2].all()
    assert not viewer.layers["prediction"].data[:2].any()


def test_a_lazy_pyramid_is_painted_across_its_slices_and_read_only_where_needed(viewer, panel):
    def block(block_info):
        (front, back), (top, bottom), (left, right) = place = block_info[None]["array-location"]
        reads.append(place)
        return np.broadcast_to(
            halves((60,), (180,))[front:back, None, left:right], (back - front, bottom - top, right - left)
        )

    reads = []
    volume = dask.array.map_blocks(block, chunks=((64,), (8,) * 2048, (96,)), meta=np.uint8([[[0]]]))
    viewer.add_image([volume, volume[::2, ::2, ::2]], name="lazy", contrast_limits=(0, 255), visible=False)
    viewer.dims.order = (1, 0, 2)
    viewer.dims.set_point(1, 100)
    settle(panel)
    strokes = viewer.layers["lazy strokes"]
    reads.clear()
    for label, first in ((1, 2), (2, 50)):
        for step in range(0, 44, 2):
            strokes.paint((10 + step, 100, first + step), label)
    settle(panel)
    assert accuracy(viewer, np.s_[:, 100]) > 0.95
    viewer.dims.set_point(1, 9000)
    settle(panel)
    assert accuracy(viewer, np.s_[:, 9000]) > 0.95 and not viewer.layers["prediction"].data[:, 100].any()
    assert {rows for _, rows, _ in reads} <= {(96, 104), (9000, 9008)}
    assert isinstance(strokes.data, sparse.SparseArray) and strokes.data[10, 100, 2] == 1
    viewer.dims.order = (0, 1, 2)


def test_one_button_labels_a_volume_and_measures_it_in_the_layer_s_scale(viewer, panel, answer, tmp_path):
    truth = np.zeros((6, 40, 48), np.uint8)
    truth[:3, 8:32, 4:20] = truth[4:, 8:32, 28:44] = 1
    volume = (60 + 120 * truth + np.random.default_rng(0).normal(0, 4, truth.shape)).astype(np.uint8)
    viewer.add_image(volume, name="cells", scale=(4, 0.5, 0.5), units="um")
    settle(panel)
    panel.classes.set_names(["background", "cell"])
    viewer.layers["cells strokes"].data[1] = truth[1] + 1
    panel.show_objects.setChecked(True)
    settle(panel)
    press(panel, panel.label_all_button)
    assert np.mean(viewer.layers["cells labels"].data == truth + 1) > 0.98
    assert viewer.layers["cells objects"].data[[1, 5], 20, [12, 36]].tolist() == [1, 2]
    assert panel.table.rows.table["volume"] == pytest.approx([3 * 24 * 16, 2 * 24 * 16], rel=0.1)
    assert not viewer.layers["prediction"].visible and panel.label_all_button.text() == "Label the volume"

    answer(tmp_path / "model.lf", *[tmp_path / "strokes"] * 2)
    press(panel, panel.save_model_button)
    saved = labelfield.load(tmp_path / "model.lf").predict(volume, axes="ZYX", spacing="4x0.5x0.5um")
    assert np.array_equal(saved + 1, viewer.layers["cells labels"].data)
    press(panel, panel.save_strokes_button)
    painted = viewer.layers["cells strokes"].data
    viewer.layers.clear()
    panel.live.setChecked(False)
    press(panel, panel.open_strokes_button)
    assert np.array_equal(viewer.layers["cells strokes"].data, painted)
    assert tuple(viewer.layers["cells"].scale) == (4, 0.5, 0.5)


def test_of_a_large_image_the_part_in_view_is_labelled(viewer, panel, painted, monkeypatch):
    for name, value in {"_MOST_PIXELS": 100, "_PART_SIDE": 32, "_PART_STEP": 8}.items():
        monkeypatch.setattr(placement, name, value)
    viewer.scene.camera.center = (17, 47)
    settle(panel)
    expected = np.zeros_like(TRUTH)
    expected[:32, 32:64] = TRUTH[:32, 32:64] + 1
    found = viewer.layers["prediction"].data
    assert np.array_equal(found > 0, expected > 0) and np.mean(found == expected) > 0.99


def test_the_part_in_view_keeps_what_was_painted_on_it(viewer, panel, monkeypatch):
    for name, value in {"_MOST_PIXELS": 100, "_PART_SIDE": 32, "_PART_STEP": 8}.items():
        monkeypatch.setattr(placement, name, value)
    viewer.add_image(np.pad(halves(), [(0, 0), (0, 400), (0, 0)], "edge"), name="wide")
    settle(panel)
    viewer.scene.camera.center = (17, 17)
    strokes = viewer.layers["wide strokes"]
    strokes.data[4, 28] = 2
    paint_halves(panel, strokes)
    found = viewer.layers["prediction"].data
    assert found[4, 28] == 2 and found[20, 12] == 1 and not found[:, 32:].any()


def test_painted_objects_are_learned_listed_and_kept(viewer, panel, answer, tmp_path, monkeypatch):
    centres, places = np.array([(16, 16), (16, 33), (44, 30), (40, 72)]), np.indices(TRUTH.shape).T
    distances = np.linalg.norm(places[:, :, None] - centres, axis=-1).min(axis=-1).T
    image = (np.where(distances < 9, 220 - 8 * distances, 40) + halves((6,), (6,))).astype(np.uint8)
    start_afresh(viewer, panel, image)
    for centre in centres[:3]:
        QTest.mouseClick(panel.new_object_button, LEFT)
        layer = viewer.layers.selection.active
        layer.brush_size = 17
        layer.paint(centre, layer.selected_label)
    settle(panel)
    [sample] = (dataset := panel.trained.training_set.dataset).samples
    assert dataset.kind == "objects" and dataset.classes.names == ("background", "object")
    assert sample.read_objects()[*centres.T].tolist() == [1, 2, 3, 0]
    assert sample.read_mask()[44, 38:40].tolist() == [1, 255]
    assert viewer.layers["objects"].data[*centres[2:].T].all()

    answer(tmp_path / "objects.csv")
    for button in (panel.table_button, panel.table_button, panel.table.save_button):
        press(panel, button)
    rows, numbers = table(tmp_path / "objects.csv"), viewer.layers["objects"].data
    assert [int(row["pixels"]) for row in rows] == np.bincount(numbers.ravel())[1:].tolist()
    panel.table.view.clicked.emit(panel.table.rows.index(numbers[40, 72] - 1, 0))
    assert viewer.scene.camera.center[-2:] == pytest.approx((40, 72), abs=2)
    monkeypatch.setattr("labelfield.models.objects.training.QUICK_STEPS", (1, 5))
    press(panel, panel.train_button)
    assert panel.trained.segmenter.model_.finds_objects

    panel.live.setChecked(False)
    start_afresh(viewer, panel, image)
    press(panel, panel.autosave.restore_button)
    assert np.array_equal(viewer.layers["again painted objects"].data, layer.data)


def test_a_loaded_model_labels_the_image_and_is_not_trained_over(viewer, panel, answer, tmp_path):
    segmenter = labelfield.Segmenter(features="filters", validate=False)
    segmenter.fit(halves(), TRUTH, classes=["red", "blue"]).save(tmp_path / "model.lf")
    viewer.add_image(halves(), name="new")
    settle(panel)
    answer(tmp_path / "missing.lf", tmp_path / "model.lf")
    press(panel, panel.load_model_button)
    assert "no such model" in panel.status.text()
    press(panel, panel.load_model_button)
    viewer.layers["new strokes"].paint((5, 5), 2)
    settle(panel)
    assert panel.classes.names() == ("red", "blue")
    assert np.array_equal(viewer.layers["prediction"].data, segmenter.predict(halves()) + 1)


def test_a_model_saved_during_training_has_the_latest_strokes(panel, painted, answer, tmp_path):
    painted.selected_label = 3
    painted.paint((50, 76), 3)
    while not panel.runner.busy:
        QApplication.processEvents()
    answer(tmp_path / "model.lf")
    press(panel, panel.save_model_button)
    assert labelfield.load(tmp_path / "model.lf").predict(halves())[50, 76] == 2


@pytest.mark.parametrize("action", ["train", "find objects", "delete"])
def test_the_prediction_comes_back_from_under_the_labels_of_a_whole_image(viewer, panel, painted, action):
    press(panel, panel.label_all_button)
    panel.classes.set_names(["left", "right"])
    settle(panel)
    assert not viewer.layers["prediction"].visible and panel.trained.segmenter.classes_ == ("left", "right")
    if action == "delete":
        viewer.layers.remove("a/b labels")
    else:
        (panel.train_button if action == "train" else panel.show_objects).click()
    settle(panel)
    assert viewer.layers["prediction"].visible and (panel.table.rows.rowCount() > 0) == ("find" in action)


def test_cancelling_stops_the_work_and_keeps_the_model(viewer, panel, painted, monkeypatch):
    first, started, resumed, steps = panel.trained, threading.Event(), threading.Event(), []

    def slow_fit(*_, **__):
        for step in track(range(3), "Waiting", 3):
            steps.append(step)
            started.set()
            resumed.wait(60)

    monkeypatch.setattr(labelfield.Segmenter, "fit", slow_fit)
    painted.paint((5, 5), 1)
    QTest.mouseClick(panel.train_button, LEFT)
    assert started.wait(60)
    QTest.mouseClick(panel.cancel_button, LEFT)
    resumed.set()
    settle(panel)
    assert steps == [0] and panel.trained is first and panel.status.text() == "Cancelled."


def test_a_reopened_panel_finds_the_strokes(viewer, panel, painted):
    viewer.window.remove_dock_widget(panel)
    _, second = viewer.window.add_plugin_dock_widget("labelfield", "Paint and train")
    second.features.setCurrentIndex(second.features.findData("filters"))
    settle(second)
    assert second is not panel and second.trained and len(viewer.layers) == 4
    painted.paint((5, 5), 1)
    assert panel.settled and not second.settled
    viewer.window.remove_dock_widget(second)


@pytest.mark.parametrize("name", ["a/b", "a/b strokes", "prediction"])
def test_a_layer_is_freed_in_the_canvas_s_own_context(viewer, panel, painted, name):
    """In any other, napari dies at its next draw."""
    [canvas] = viewer.window._qt_window.findChildren(QOpenGLWidget)
    contexts = []
    noting = viewer.layers.events.removed.connect(lambda _: contexts.append(QOpenGLContext.currentContext()))
    viewer.layers.selection.active = viewer.layers[name]
    QTest.qWait(50)
    canvas.doneCurrent()
    viewer.layers.remove_selected()
    settle(panel)
    viewer.layers.events.removed.disconnect(noting)
    assert set(contexts) == {canvas.context()}
    assert viewer.screenshot(flash=False).size and "a/b strokes" in viewer.layers


def start_afresh(viewer, panel, pixels):
    viewer.layers.clear()
    panel.classes.set_names(["class 1", "class 2"])
    viewer.add_image(pixels, name="again")
    settle(panel)
    return viewer.layers["again strokes"]


@pytest.mark.parametrize("position", [(), (2,)], ids=["image", "stack"])
def test_strokes_are_on_disk_at_once_and_are_offered_for_the_same_pixels(viewer, panel, tmp_path, position):
    pixels = np.stack([halves()] * 3) if position else halves()
    first = start_afresh(viewer, panel, pixels)
    paint_halves(panel, first, position)
    panel.classes.set_names(["left", NASTY])
    settle(panel)
    # Only what is on disk now would outlast a crash.
    [copy] = tmp_path.rglob("*.npz")
    content = copy.read_bytes()

    start_afresh(viewer, panel, pixels // 2)
    assert panel.autosave.isHidden()
    second = start_afresh(viewer, panel, pixels)
    assert not panel.autosave.isHidden() and not second.data.any() and copy.read_bytes() == content
    press(panel, panel.autosave.restore_button)
    assert np.array_equal(second.data, first.data) and panel.classes.names() == ("left", NASTY)
    assert panel.autosave.isHidden() and viewer.layers["prediction"].data.any()
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def test_new_strokes_neither_replace_earlier_ones_nor_are_covered_by_them(viewer, panel, painted, tmp_path):
    [copy] = tmp_path.rglob("*.npz")
    copy.with_name("cut short.npz").write_bytes(copy.read_bytes()[:99])
    second = start_afresh(viewer, panel, halves())
    second.paint((10, 2), 2)
    settle(panel)
    expected = np.where(second.data, second.data, painted.data)
    press(panel, panel.autosave.restore_button)
    assert painted.data[10, 2] == 1 and np.array_equal(second.data, expected)

    start_afresh(viewer, panel, halves())
    press(panel, panel.autosave.discard_button)
    assert not start_afresh(viewer, panel, halves()).data.any() and panel.autosave.isHidden()


@pytest.mark.parametrize(
    ("fourth", "tag", "bands"),
    [
        ((500, 9000), "unspecified", 4),
        ((500, 9000), "unassalpha", 4),
        (None, "unassalpha", 3),
        (None, "unspecified", 4),
    ],
)
def test_a_fourth_band_is_read_as_predict_reads_it(viewer, panel, tmp_path, fourth, tag, bands):
    pixels = halves((900, 900, 900, 0), (2000, 900, 900, 0), np.uint16)
    pixels[..., 3] = np.take(fourth, TRUTH) if fourth else 65535
    tifffile.imwrite(tmp_path / "four.tif", pixels, photometric="rgb", extrasamples=[tag])
    [layer] = viewer.open(tmp_path / "four.tif", plugin="napari")
    settle(panel)
    paint_halves(panel, viewer.layers["four strokes"])
    segmenter = panel.trained.segmenter
    assert layer.rgb and segmenter.model_.bands == bands
    assert np.array_equal(segmenter.predict(tmp_path / "four.tif") + 1, viewer.layers["prediction"].data)


def test_a_layer_has_its_file_s_nodata_until_it_is_edited(viewer, panel, tmp_path):
    grey = halves((60,), (180,))
    grey[:4] = 0
    tifffile.imwrite(tmp_path / "cut.tif", grey, extratags=[(42113, "s", 0, "0")])
    [layer] = viewer.open(tmp_path / "cut.tif", plugin="napari")
    settle(panel)
    paint_halves(panel, viewer.layers["cut strokes"])
    assert np.array_equal(viewer.layers["prediction"].data == 0, grey == 0)
    layer.data = halves((180,), (60,))
    settle(panel)
    assert viewer.layers["prediction"].data.all()
