"""The dock widget. Any change starts a short timer, after which the prediction is updated."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from napari import Viewer
from napari.layers import Image
from napari.utils.events import Event
from qtpy.QtCore import QCoreApplication, QEvent, QTimer
from qtpy.QtWidgets import QFileDialog

from labelfield import InputError, Segmenter, label_files, load, load_dataset
from labelfield.annotations.dataset import Dataset
from labelfield.napari.controls import Controls
from labelfield.napari.layers import PLACEMENT, BandLayers, PluginLayers
from labelfield.napari.opengl import make_removal_safe
from labelfield.napari.runner import BackgroundJob, Runner
from labelfield.napari.training_set import SlicePrediction, TrainedModel, TrainingSet, predict_slice
from labelfield.pipeline.batch import BatchReport

_SETTLE_MS = 30
_MOST_OPENED_IMAGES = 50


class Panel(Controls):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.layers, self.runner = PluginLayers(napari_viewer), Runner()
        self.trained: TrainedModel | None = None
        """The model whose labels are shown. It changes only together with them."""
        self._prediction: SlicePrediction | None = None
        self._arranged: tuple[BandLayers, list[BandLayers]] = ((), [])
        self._update: BackgroundJob | None = None
        self._was_shown = False
        self._training_requested = False
        """Whether Train was pressed. It stays set if a later change restarts the update."""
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
        for signal in (self.features.activated, self.thorough.toggled, self.live.toggled):
            signal.connect(self._changed)
        for button, action in {
            self.add_button: self._add_class,
            self.remove_button: self._remove_class,
            self.autosave.restore_button: lambda: self.autosave.restore(self._adopt_classes),
            self.autosave.discard_button: self.autosave.discard,
            self.train_button: self._train,
            self.cancel_button: self._cancel,
            self.save_model_button: self._save_model,
            self.load_model_button: self._load_model,
            self.save_strokes_button: self._save_strokes,
            self.open_strokes_button: self._open_strokes,
            self.folder_button: self._label_folder,
        }.items():
            button.clicked.connect(self.guarded(action))

        napari_viewer.layers.events.connect(self._on_layer_event)
        napari_viewer.dims.events.point.connect(self._changed)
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
            self.layers.viewer.dims.events.point.disconnect(self._changed)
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

    def _on_layer_event(self, event: Event) -> None:
        """The layer list passes on its layers' events too."""
        layer, chosen = event.sources[0], self._arranged[0]
        if event.type in ("inserted", "removed", "name"):
            self._relist_timer.start()
        elif event.type in PLACEMENT and layer in chosen[:1]:
            self.layers.follow(layer)
        elif layer in self.layers.all_strokes():
            if event.type == "paint":
                self.classes.grow_to(layer.selected_label)
            elif event.type == "selected_label" and 0 < layer.selected_label <= self.classes.count():
                self.classes.setCurrentRow(layer.selected_label - 1)
            # Undo and redo have no event of their own, but redraw the layer.
            if event.type in ("paint", "set_data"):
                self.autosave.save_soon(layer)
                self._changed()
        elif event.type == "data" and layer in self.layers.images():
            self._prediction = None
            self._changed()

    def _arrange(self) -> None:
        arrangement = self.images.chosen(), self.images.groups()
        if arrangement != self._arranged:
            self._arranged, self._prediction = arrangement, None
            self._cancel_update()
            self.layers.bring_forward(*arrangement)
            self._select_brush()
            self.autosave.offer([self.layers.strokes(group[0]) for group in self.images.groups()])
        self._changed()

    def _on_classes_changed(self) -> None:
        self.layers.recolour(self.classes.colours())
        self.autosave.save_soon(*self.layers.all_strokes())
        self._changed()

    def _select_brush(self) -> None:
        if chosen := self.images.chosen():
            self.layers.select_brush(chosen[0], self.classes.currentRow())

    def _training_set(self) -> TrainingSet:
        self.images.check()
        images = tuple(map(self.layers.painted_image, self.images.groups()))
        return TrainingSet(
            images, self.classes.names(), self.features.currentData(), self.thorough.isChecked()
        )

    def _train(self) -> None:
        self._training_requested = True
        self._start_update()

    def _start_update(self) -> None:
        """Train if that is due, and label the slice in view. What has not changed is not redone."""
        self._cancel_update()
        if self._relist_timer.isActive():
            return  # A ticked layer may be gone. Listing the layers starts another update.
        training_set, image = self._training_set(), self.images.chosen()[0]
        painted = training_set.images[self.images.in_view.currentIndex()]
        position = self.layers.position(image)
        train = self._training_requested or self.live.isChecked()
        earlier, shown = self.trained, self._prediction

        def work() -> SlicePrediction:
            trained = earlier if earlier and not train else training_set.train(earlier)
            if shown and shown.trained is trained and shown.position == position:
                return shown
            return predict_slice(trained, painted, position)

        if train or earlier:
            self._update = self.runner.start(work, partial(self._show, image))

    def _show(self, image: Image, prediction: SlicePrediction) -> None:
        self._training_requested = False
        if image in self.layers.images():
            if prediction is not self._prediction or not self.layers.result("prediction"):
                self.layers.show(prediction, image)
            self.trained, self._prediction = prediction.trained, prediction
            self.show_model(prediction.trained.segmenter)

    def _cancel_update(self) -> None:
        if self._update is not None:
            self._update.cancelled = True

    def _cancel(self) -> None:
        self._training_requested = False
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

    def _segmenter(self) -> Segmenter:
        if self.trained is None:
            raise InputError("Train or load a model first.")
        return self.trained.segmenter

    def _save_model(self) -> None:
        segmenter = self._segmenter()
        if path := QFileDialog.getSaveFileName(self, "Save the model", "model.lf")[0]:
            segmenter.save(path)
            self.say(f"Saved the model as {path}.")

    def _load_model(self) -> None:
        if not (path := QFileDialog.getOpenFileName(self, "Load a model")[0]):
            return
        segmenter = load(path)
        if not isinstance(segmenter, Segmenter) or segmenter.model_.score_count:
            raise InputError(f"{path}: was trained on boxes or with --scores; run it with labelfield predict")
        self._adopt_classes(segmenter.classes_, Path(path))
        self.live.setChecked(False)
        self._cancel_update()
        self.layers.remove_results()
        self.trained, self._training_requested = TrainedModel(segmenter), False
        self.show_model(segmenter)
        self._changed()

    def _save_strokes(self) -> None:
        training_set = self._training_set()
        if path := QFileDialog.getSaveFileName(self, "Name a new folder for the strokes", "strokes")[0]:
            self.runner.start(
                lambda: training_set.save(Path(path)),
                lambda count: self.say(f"Saved {count} image(s) with their strokes in {path}."),
            )

    def _open_strokes(self) -> None:
        def read() -> tuple[Dataset, list[tuple[np.ndarray, np.ndarray]]]:
            dataset = load_dataset(path).planes()
            if dataset.kind == "boxes" or len(dataset) > _MOST_OPENED_IMAGES:
                raise InputError(f"{path}: expected masks or strokes on up to {_MOST_OPENED_IMAGES} images")
            return dataset, [(sample.image.read(), sample.read_mask()) for sample in dataset.samples]

        def add(found: tuple[Dataset, list[tuple[np.ndarray, np.ndarray]]]) -> None:
            dataset, arrays = found
            self._adopt_classes(dataset.classes.names, Path(path))
            stems = [sample.stem for sample in dataset.samples]
            groups = [self.layers.add_painted(stem, *pair) for stem, pair in zip(stems, arrays, strict=True)]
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

        segmenter = self._segmenter()
        images = QFileDialog.getExistingDirectory(self, "The folder of images to label")
        if output := images and QFileDialog.getExistingDirectory(self, "The folder to write the masks to"):
            self.runner.start(lambda: label_files(segmenter, images, output, resume=True), report)
