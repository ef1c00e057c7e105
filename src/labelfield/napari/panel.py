"""The dock widget. Any change starts a short timer, after which the prediction is updated."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels
from napari.utils.events import Event
from qtpy.QtCore import QCoreApplication, QEvent, QTimer
from qtpy.QtWidgets import QFileDialog

from labelfield import InputError, Outputs, Segmenter, label_files, load, load_dataset
from labelfield.annotations.dataset import Dataset
from labelfield.classes import BACKGROUND
from labelfield.napari.controls import Controls
from labelfield.napari.layers import BandLayers, PluginLayers
from labelfield.napari.object_table import ObjectTable
from labelfield.napari.opengl import make_removal_safe
from labelfield.napari.pickers import FIRST_NAMES
from labelfield.napari.placement import PLACEMENT, part_in_view
from labelfield.napari.predictions import Prediction, View, predict_all, predict_view
from labelfield.napari.runner import BackgroundJob, Runner
from labelfield.napari.training_set import TrainedModel, TrainingSet
from labelfield.pipeline.batch import BatchReport
from labelfield.pipeline.objects import MeasuredObjects

_SETTLE_MS = 30
_MOST_OPENED_IMAGES = 50
_TABLE_TITLE = "Objects (labelfield)"


class Panel(Controls):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.layers, self.runner = PluginLayers(napari_viewer), Runner()
        self.trained: TrainedModel | None = None
        self.table = ObjectTable(napari_viewer)
        self._view: View | None = None
        """What the latest update was to label."""
        self._prediction: Prediction | None = None
        self._arranged: tuple[BandLayers, list[BandLayers]] = ((), [])
        self._update: BackgroundJob | None = None
        self._was_shown = False
        self._update_timer = self._timer(self._start_update)
        self._relist_timer = self._timer(lambda: self.images.offer(self.layers.images()))

        self.runner.progressed.connect(self.show_progress)
        self.runner.busy_changed.connect(self.show_busy)
        self.runner.failed.connect(self.show_error)
        self.autosave.runner.failed.connect(self.show_error)
        self.destroyed.connect(self.runner.cancel)
        QCoreApplication.instance().aboutToQuit.connect(self.runner.cancel)
        QCoreApplication.instance().aboutToQuit.connect(self.autosave.flush)
        self.images.changed.connect(self._arrange)
        self.classes.changed.connect(self._on_classes_changed)
        self.classes.currentRowChanged.connect(self._select_brush)
        self.classes.itemClicked.connect(self._select_brush)
        self.features.activated.connect(self._changed)
        for box in (self.thorough, self.live, self.show_objects, self.split_touching):
            box.toggled.connect(self._changed)
        for button, action in {
            self.add_button: self._add_class,
            self.remove_button: self._remove_class,
            self.autosave.restore_button: lambda: self.autosave.restore(self._adopt_classes),
            self.autosave.discard_button: self.autosave.discard,
            self.new_object_button: self._start_object,
            self.table_button: self._open_table,
            self.table.save_button: self.table.save,
            self.train_button: self._train,
            self.label_all_button: self._label_all,
            self.cancel_button: self._cancel,
            self.save_model_button: self._save_model,
            self.load_model_button: self._load_model,
            self.save_strokes_button: self._save_strokes,
            self.open_strokes_button: self._open_strokes,
            self.folder_button: self._label_folder,
        }.items():
            button.clicked.connect(self.guarded(action))

        napari_viewer.layers.events.connect(self._on_layer_event)
        dims, camera = napari_viewer.dims.events, napari_viewer.scene.camera.events
        self._view_events = (dims.point, dims.order, camera.center)
        for emitter in self._view_events:
            emitter.connect(self._on_view_moved)
        self._on_classes_changed()
        self.classes.grow_to(self._highest_label())
        self.images.offer(self.layers.images())

    @property
    def settled(self) -> bool:
        """Whether every change has been acted on."""
        waiting = self._update_timer.isActive() or self._relist_timer.isActive()
        return not (waiting or self.runner.busy or self.autosave.busy)

    def showEvent(self, event: QEvent) -> None:
        if not self._was_shown:
            self._was_shown = True
            make_removal_safe(self.layers.viewer, self)
        super().showEvent(event)

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by orphaning its widget, which would go on training unseen.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.layers.viewer.layers.events.disconnect(self._on_layer_event)
            for emitter in self._view_events:
                emitter.disconnect(self._on_view_moved)
            self._relist_timer.stop()
            self.autosave.flush()
            self._cancel()
        super().changeEvent(event)

    def _timer(self, action: Callable[[], None]) -> QTimer:
        timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        timer.timeout.connect(self.guarded(action))
        return timer

    def _changed(self, *_: object) -> None:
        self._update_timer.start()

    def _on_view_moved(self, _: Event) -> None:
        """Panning and zooming leave a running update alone, unless they bring other pixels into view."""
        if self._view is None or not (chosen := self.images.chosen()) or self._relist_timer.isActive():
            return
        image, position, window, _outputs = self._view
        if part_in_view(self.layers.viewer, chosen[0], image) != (position, window):
            self._changed()

    def _on_layer_event(self, event: Event) -> None:
        """The layer list passes on its layers' events too."""
        layer, chosen = event.sources[0], self._arranged[0]
        if event.type in ("inserted", "removed", "name"):
            self._relist_timer.start()
        elif event.type in PLACEMENT and layer in chosen[:1]:
            self.layers.follow(layer)
            self._changed()
        elif layer in self.layers.all_paint():
            self._on_paint_event(layer, event)
        elif event.type == "data" and layer in self.layers.images():
            self.layers.forget_pixels()
            self._view = self._prediction = None
            self._changed()

    def _on_paint_event(self, layer: Labels, event: Event) -> None:
        if layer in self.layers.all_strokes():
            if event.type == "paint":
                self.classes.grow_to(layer.selected_label)
            elif event.type == "selected_label" and 0 < layer.selected_label <= self.classes.count():
                self.classes.setCurrentRow(layer.selected_label - 1)
        if event.type == "paint":
            self.layers.uncover()
        # Undo and redo have no event of their own, but redraw the layer.
        if event.type in ("paint", "set_data"):
            self.autosave.save_soon(layer)
            self._changed()

    def _arrange(self) -> None:
        arrangement = self.images.chosen(), self.images.groups()
        if arrangement != self._arranged:
            self._arranged, self._view, self._prediction = arrangement, None, None
            self._cancel_update()
            self.layers.bring_forward(*arrangement)
            self._select_brush()
            self.autosave.offer([one for group in arrangement[1] for one in self.layers.paint_on(group[0])])
        self._changed()

    def _on_classes_changed(self) -> None:
        self.layers.recolour(self.classes.colours(), self.classes.backgrounds())
        self.autosave.save_soon(*self.layers.all_paint())
        self._changed()

    def _select_brush(self) -> None:
        if chosen := self.images.chosen():
            self.layers.select_brush(self.layers.strokes(chosen[0]), self.classes.currentRow() + 1)

    def _start_object(self) -> None:
        self.images.check()
        if self.classes.names() == FIRST_NAMES and not self._highest_label():
            self.classes.set_names([BACKGROUND, "object"])
        layer = self.layers.objects(self.images.chosen()[0])
        self.layers.select_brush(layer, int(layer.data.max()) + 1)
        self.show_objects.setChecked(True)

    def _open_table(self) -> None:
        self.show_objects.setChecked(True)
        window = self.layers.viewer.window
        if _TABLE_TITLE in window.dock_widgets:
            window.remove_dock_widget(window.dock_widgets[_TABLE_TITLE])
        window.add_dock_widget(self.table, name=_TABLE_TITLE, area="bottom")

    def _training_set(self) -> TrainingSet:
        self.images.check()
        images = self.layers.painted_images(self.images.groups(), self.images.as_volumes.isChecked())
        return TrainingSet(
            images, self.classes.names(), self.features.currentData(), self.thorough.isChecked()
        )

    def _outputs(self) -> Outputs:
        wanted = self.show_objects.isChecked()
        return Outputs(objects=wanted, split_touching=wanted and self.split_touching.isChecked())

    def _train(self) -> None:
        """This may take long, so it is no update, which any change would start again."""
        self._cancel_update()
        self.runner.start(partial(self._training_set().train, self.trained), self._adopt)

    def _adopt(self, trained: TrainedModel) -> None:
        self._cancel_update()
        self.trained = trained
        self.show_model(trained)
        self._changed()

    def _current_model(self, training_set: TrainingSet) -> Callable[[], TrainedModel]:
        """Work that gives the model, which is first trained again if that is due."""
        earlier = self.trained
        if earlier is None or self.live.isChecked():
            return partial(training_set.train, earlier, preview=True)
        return lambda: earlier

    def _start_update(self) -> None:
        """Train if that is due, and label what is in view. What has not changed is not redone."""
        self._cancel_update()
        if self._relist_timer.isActive():
            return  # A ticked layer may be gone. Listing the layers starts another update.
        training_set, layer = self._training_set(), self.images.chosen()[0]
        image, shown = training_set.images[self.images.in_view.currentIndex()].image, self._prediction
        view = self._view = View(image, *part_in_view(self.layers.viewer, layer, image), self._outputs())
        self.label_all_button.setText(
            "Label the volume" if len(image.grid) == 3 else "Label all of the image"
        )
        current_model = self._current_model(training_set)

        def work() -> Prediction:
            trained = current_model()
            is_shown = shown and shown.trained is trained and shown.view == view
            return shown if shown and is_shown else predict_view(trained, view)

        if self.live.isChecked() or self.trained:
            self._update = self.runner.start(work, partial(self._show, layer))

    def _show(self, layer: Image, prediction: Prediction) -> None:
        if layer not in self.layers.images():
            return
        if prediction is not self._prediction or not self.layers.result("prediction"):
            self.layers.show(prediction, layer)
            if not self.layers.is_covered:
                self.table.fill(prediction.objects, self.layers.result("objects"), prediction.view.position)
        if prediction.trained is not self.trained or self.has_problem:
            self.show_model(prediction.trained)
        self.trained, self._prediction = prediction.trained, prediction

    def _label_all(self) -> None:
        def add(found: tuple[np.ndarray, MeasuredObjects | None]) -> None:
            labels, objects = found
            if layer in self.layers.images():
                added = self.layers.add_whole(layer, labels, objects and objects.numbers)
                self.table.fill(objects, added[-1])
                self.say(f"Labelled all of {layer.name}. Paint again to correct it.")

        training_set, layer, outputs = self._training_set(), self.images.chosen()[0], self._outputs()
        image = training_set.images[self.images.in_view.currentIndex()].image
        current_model = self._current_model(training_set)
        self.runner.start(lambda: predict_all(current_model().final, image, outputs), add)

    def _cancel_update(self) -> None:
        if self._update is not None:
            self._update.cancelled = True

    def _cancel(self) -> None:
        self._update_timer.stop()
        self.runner.cancel()
        self.say("Cancelled.")

    def _highest_label(self) -> int:
        return max((int(layer.data.max()) for layer in self.layers.all_strokes()), default=0)

    def _add_class(self) -> None:
        self.classes.grow_to(self.classes.count() + 1)
        self.classes.setCurrentRow(self.classes.count() - 1)

    def _remove_class(self) -> None:
        *kept, last = self.classes.names()
        if len(kept) < 2:
            raise InputError("There must be two classes or more.")
        if self._highest_label() > len(kept):
            raise InputError(f"Erase the strokes of {last!r} first.")
        self.classes.set_names(kept)
        self._select_brush()

    def _adopt_classes(self, names: tuple[str, ...], path: Path) -> None:
        painted = self.classes.names()[: self._highest_label()]
        if names[: len(painted)] != painted:
            raise InputError(f"{path}: its classes are not those of your strokes; delete the strokes first")
        self.classes.set_names(names)

    def _trained(self) -> TrainedModel:
        if self.trained is None:
            raise InputError("Train or load a model first.")
        return self.trained

    def _save_model(self) -> None:
        trained = self._trained()
        if path := QFileDialog.getSaveFileName(self, "Save the model", "model.lf")[0]:
            self.runner.start(
                lambda: trained.final.save(path), lambda _: self.say(f"Saved the model as {path}.")
            )

    def _load_model(self) -> None:
        if not (path := QFileDialog.getOpenFileName(self, "Load a model")[0]):
            return
        segmenter = load(path)
        if not isinstance(segmenter, Segmenter) or segmenter.model_.score_count:
            raise InputError(f"{path}: was trained on boxes or with --scores; run it with labelfield predict")
        self._adopt_classes(segmenter.classes_, Path(path))
        self.live.setChecked(False)
        self.layers.remove_results()
        self.show_objects.setChecked(self.show_objects.isChecked() or segmenter.model_.finds_objects)
        self._adopt(TrainedModel(segmenter))

    def _save_strokes(self) -> None:
        training_set = self._training_set()
        if path := QFileDialog.getSaveFileName(self, "Name a new folder for the strokes", "strokes")[0]:
            self.runner.start(
                lambda: training_set.save(Path(path)),
                lambda count: self.say(f"Saved {count} image(s) with their strokes in {path}."),
            )

    def _open_strokes(self) -> None:
        def read() -> tuple[Dataset, list[tuple[Any, ...]]]:
            dataset = load_dataset(path)
            if dataset.kind == "boxes" or len(dataset) > _MOST_OPENED_IMAGES:
                raise InputError(f"{path}: expected masks or strokes on up to {_MOST_OPENED_IMAGES} images")
            has_objects = dataset.kind == "objects"
            return dataset, [
                (
                    one.stem,
                    one.image.read(),
                    one.image.spacing,
                    one.read_mask(),
                    one.read_objects() if has_objects else None,
                )
                for one in dataset.samples
            ]

        def add(found: tuple[Dataset, list[tuple[Any, ...]]]) -> None:
            dataset, contents = found
            self._adopt_classes(dataset.classes.names, Path(path))
            groups = [self.layers.add_painted(*content) for content in contents]
            self.images.per_image.setValue(len(groups[0]))
            self.images.offer(self.layers.images(), [layer for group in groups for layer in group])

        if path := QFileDialog.getExistingDirectory(self, "Open a folder of images and strokes"):
            self.runner.start(read, lambda found: self.guarded(lambda: add(found))())

    def _label_folder(self) -> None:
        def report(batch: BatchReport) -> None:
            lines = [f"Labelled {len(batch.masks)} image(s) into {output}."]
            if failures := list(batch.failures.values()):
                lines += [f"{len(failures)} failed:", *failures[:3]]
            self.say("\n".join(lines), is_problem=bool(failures))

        trained, outputs = self._trained(), self._outputs()
        images = QFileDialog.getExistingDirectory(self, "The folder of images to label")
        if output := images and QFileDialog.getExistingDirectory(self, "The folder to write the masks to"):
            self.runner.start(
                lambda: label_files(trained.final, images, output, outputs=outputs, resume=True), report
            )
