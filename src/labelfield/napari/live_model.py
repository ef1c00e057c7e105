"""Keep the model and its prediction in step with the paint, the settings and the view."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari.layers import Image

from labelfield import Outputs
from labelfield.napari.controls import Controls
from labelfield.napari.layers import PluginLayers
from labelfield.napari.object_table import ObjectTable
from labelfield.napari.placement import part_in_view
from labelfield.napari.predictions import Prediction, View, predict_all, predict_view
from labelfield.napari.runner import BackgroundJob, Runner
from labelfield.napari.training_set import TrainedModel, TrainingSet
from labelfield.pipeline.objects import MeasuredObjects


class LiveModel:
    """`changed` asks for an `update` soon."""

    def __init__(
        self,
        controls: Controls,
        layers: PluginLayers,
        table: ObjectTable,
        runner: Runner,
        changed: Callable[[], None],
    ) -> None:
        self._controls, self._layers, self._table, self._runner = controls, layers, table, runner
        self._changed = changed
        self.trained: TrainedModel | None = None
        self._view: View | None = None
        """What the latest update was to label."""
        self._shown: Prediction | None = None
        self._update: BackgroundJob | None = None

    def training_set(self) -> TrainingSet:
        controls, picker = self._controls, self._controls.images
        picker.check()
        images = self._layers.painted_images(picker.groups(), picker.as_volumes.isChecked())
        features, validating = controls.features.currentData(), controls.validating.isChecked()
        return TrainingSet(images, controls.classes.names(), features, validating)

    def outputs(self, areas: bool = False) -> Outputs:
        wanted = self._controls.show_objects.isChecked()
        split = wanted and self._controls.split_touching.isChecked()
        return Outputs(areas=areas, objects=wanted, split_touching=split)

    def sees_other_pixels(self) -> bool:
        """Whether the view has moved off what the latest update was to label."""
        if self._view is None or not (chosen := self._controls.images.chosen()):
            return False
        image, position, window, _ = self._view
        return part_in_view(self._layers.viewer, chosen[0], image) != (position, window)

    def forget_view(self) -> None:
        self._view = self._shown = None
        self._cancel_update()

    def train(self) -> None:
        """This may take long, so it is no update, which any change would start again."""
        self._cancel_update()
        self._runner.start(partial(self.training_set().train, self.trained), self.adopt)

    def adopt(self, trained: TrainedModel) -> None:
        self._cancel_update()
        self._layers.uncover()
        self.trained = trained
        self._controls.show_model(trained)
        self._changed()

    def update(self) -> None:
        """Train if that is due, and label what is in view. What has not changed is not redone."""
        self._cancel_update()
        training_set, picker, shown = self.training_set(), self._controls.images, self._shown
        layer, image = picker.chosen()[0], training_set.images[picker.in_view.currentIndex()].image
        view = self._view = View(image, *part_in_view(self._layers.viewer, layer, image), self.outputs())
        self._controls.show_axes(len(image.grid))
        current_model = self._current_model(training_set)

        def work() -> Prediction:
            trained = current_model()
            if shown and shown.trained is trained and shown.view == view:
                return shown
            return predict_view(trained, view)

        if self._layers.is_covered:  # A prediction would not be seen.
            self._update = self._runner.start(current_model, partial(setattr, self, "trained"))
        elif self._controls.live.isChecked() or self.trained:
            self._update = self._runner.start(work, partial(self._show, layer))

    def label_all(self) -> None:
        training_set, picker, outputs = self.training_set(), self._controls.images, self.outputs()
        layer, image = picker.chosen()[0], training_set.images[picker.in_view.currentIndex()].image
        current_model = self._current_model(training_set)

        def work() -> tuple[TrainedModel, np.ndarray, MeasuredObjects | None]:
            trained = current_model()
            return trained, *predict_all(trained.final, image, outputs)

        def add(found: tuple[TrainedModel, np.ndarray, MeasuredObjects | None]) -> None:
            trained, labels, objects = found
            if layer in self._layers.images():
                self.adopt(trained)
                added = self._layers.add_whole(layer, labels, objects and objects.numbers)
                self._table.fill(objects, added[-1])
                self._shown = None
                self._controls.say(f"Labelled all of {layer.name}. Paint again to correct it.")

        self._runner.start(work, add)

    def _current_model(self, training_set: TrainingSet) -> Callable[[], TrainedModel]:
        """Work that gives the model, which is first trained again if that is due."""
        earlier = self.trained
        if earlier is None or self._controls.live.isChecked():
            return partial(training_set.train, earlier, preview=True)
        return lambda: earlier

    def _show(self, layer: Image, prediction: Prediction) -> None:
        if layer not in self._layers.images():
            return
        if prediction is not self._shown or not self._layers.result("prediction"):
            self._layers.show(prediction, layer)
            self._table.fill(prediction.objects, self._layers.result("objects"), prediction.view.position)
        if prediction.trained is not self.trained or self._controls.has_problem:
            self._controls.show_model(prediction.trained, prediction.view.is_cropped)
        self.trained, self._shown = prediction.trained, prediction

    def _cancel_update(self) -> None:
        if self._update is not None:
            self._update.cancelled = True
