"""The dock widget, which connects the controls and the viewer's events to what they do.

Any change starts a short timer, after which the prediction is updated.
"""

from collections.abc import Callable

from napari import Viewer
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import QCoreApplication, QEvent, QTimer

from labelfield import InputError
from labelfield.classes import BACKGROUND
from labelfield.napari.controls import Controls
from labelfield.napari.file_actions import FileActions
from labelfield.napari.layers import BandLayers, PluginLayers
from labelfield.napari.live_model import LiveModel
from labelfield.napari.object_table import ObjectTable
from labelfield.napari.opengl import make_removal_safe
from labelfield.napari.pickers import FIRST_NAMES
from labelfield.napari.placement import PLACEMENT
from labelfield.napari.runner import Runner
from labelfield.napari.training_set import TrainedModel

_SETTLE_MS = 30
_TABLE_TITLE = "Objects (labelfield)"


class Panel(Controls):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.layers, self.runner = PluginLayers(napari_viewer), Runner()
        self.table = ObjectTable(napari_viewer)
        self._model = LiveModel(self, self.layers, self.table, self.runner, self._changed)
        files = FileActions(self, self.layers, self._model, self.runner)
        self._arranged: tuple[BandLayers, list[BandLayers]] = ((), [])
        self._was_shown = False
        self._update_timer = self._timer(self._update)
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
        self.features.activated.connect(self._on_setting_changed)
        for box in (self.validating, self.live, self.show_objects, self.split_touching):
            box.toggled.connect(self._on_setting_changed)
        for button, action in {
            self.add_button: self._add_class,
            self.remove_button: self._remove_class,
            self.autosave.restore_button: lambda: self.autosave.restore(files.adopt_classes),
            self.autosave.discard_button: self.autosave.discard,
            self.new_object_button: self._start_object,
            self.table_button: self._open_table,
            self.table.save_button: self.table.save,
            self.train_button: self._model.train,
            self.label_all_button: self._model.label_all,
            self.cancel_button: self._cancel,
            self.save_model_button: files.save_model,
            self.load_model_button: files.load_model,
            self.save_strokes_button: files.save_strokes,
            self.open_strokes_button: files.open_strokes,
            self.folder_button: files.label_folder,
        }.items():
            button.clicked.connect(self.guarded(action))

        napari_viewer.layers.events.connect(self._on_layer_event)
        dims, camera = napari_viewer.dims.events, napari_viewer.scene.camera.events
        self._view_events = (dims.point, dims.order, camera.center)
        for emitter in self._view_events:
            emitter.connect(self._on_view_moved)
        self._on_classes_changed()
        self.classes.grow_to(self.layers.highest_label())
        self.images.offer(self.layers.images())

    @property
    def trained(self) -> TrainedModel | None:
        return self._model.trained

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

    def _on_setting_changed(self, *_: object) -> None:
        self.layers.uncover()
        self._changed()

    def _on_view_moved(self, _: Event) -> None:
        """Panning and zooming leave a running update alone, unless they bring other pixels into view."""
        if not self._relist_timer.isActive() and self._model.sees_other_pixels():
            self._changed()

    def _on_layer_event(self, event: Event) -> None:
        """The layer list passes on its layers' events too."""
        layer, chosen = event.sources[0], self._arranged[0]
        if event.type in ("inserted", "removed", "name"):
            self.layers.uncover_if_removed()
            self._relist_timer.start()
        elif event.type in PLACEMENT and layer in chosen[:1]:
            self.layers.follow(layer)
            self._changed()
        elif layer in self.layers.all_paint():
            self._on_paint_event(layer, event)
        elif event.type == "data" and layer in self.layers.images():
            self.layers.forget_pixels()
            self._model.forget_view()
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
            self._arranged = arrangement
            self._model.forget_view()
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
        if self.classes.names() == FIRST_NAMES and not self.layers.highest_label():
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

    def _update(self) -> None:
        # A ticked layer may be gone. Listing the layers starts another update.
        if not self._relist_timer.isActive():
            self._model.update()

    def _cancel(self) -> None:
        self._update_timer.stop()
        self.runner.cancel()
        self.say("Cancelled.")

    def _add_class(self) -> None:
        self.classes.grow_to(self.classes.count() + 1)
        self.classes.setCurrentRow(self.classes.count() - 1)

    def _remove_class(self) -> None:
        *kept, last = self.classes.names()
        if len(kept) < 2:
            raise InputError("There must be two classes or more.")
        if self.layers.highest_label() > len(kept):
            raise InputError(f"Erase the strokes of {last!r} first.")
        self.classes.set_names(kept)
        self._select_brush()
