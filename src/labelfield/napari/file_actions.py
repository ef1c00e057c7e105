"""What the buttons under Files do."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog

from labelfield import InputError, Segmenter, label_files, load, load_dataset
from labelfield.annotations.dataset import Dataset
from labelfield.napari.controls import Controls
from labelfield.napari.layers import PluginLayers
from labelfield.napari.live_model import LiveModel
from labelfield.napari.runner import Runner
from labelfield.napari.training_set import TrainedModel
from labelfield.outputs.request import UNFAMILIAR
from labelfield.pipeline.batch import BatchReport

_MOST_OPENED_IMAGES, _FAILURES_SHOWN = 50, 3


class FileActions:
    def __init__(self, controls: Controls, layers: PluginLayers, model: LiveModel, runner: Runner) -> None:
        self._controls, self._layers, self._model, self._runner = controls, layers, model, runner

    def adopt_classes(self, names: tuple[str, ...], path: Path) -> None:
        """Take a file's classes, unless that would rename any that are painted."""
        painted = self._controls.classes.names()[: self._layers.highest_label()]
        if names[: len(painted)] != painted:
            raise InputError(f"{path}: its classes are not those of your strokes; delete the strokes first")
        self._controls.classes.set_names(names)

    def save_model(self) -> None:
        self._check_model()
        if path := QFileDialog.getSaveFileName(self._controls, "Save the model", "model.lf")[0]:
            self._with_model(
                lambda model: model.save(path), lambda _: self._controls.say(f"Saved the model as {path}.")
            )

    def load_model(self) -> None:
        controls = self._controls
        if not (path := QFileDialog.getOpenFileName(controls, "Load a model")[0]):
            return
        segmenter = load(path)
        if not isinstance(segmenter, Segmenter) or segmenter.model_.score_count:
            raise InputError(f"{path}: was trained on boxes or with --scores; run it with labelfield predict")
        self.adopt_classes(segmenter.classes_, Path(path))
        controls.live.setChecked(False)
        controls.show_objects.setChecked(controls.show_objects.isChecked() or segmenter.model_.finds_objects)
        self._layers.remove_results()
        self._model.adopt(TrainedModel(segmenter))

    def save_strokes(self) -> None:
        training_set, title = self._model.training_set(), "Name a new folder for the strokes"
        if path := QFileDialog.getSaveFileName(self._controls, title, "strokes")[0]:
            self._runner.start(
                lambda: training_set.save(Path(path)),
                lambda count: self._controls.say(f"Saved {_images(count)} with strokes in {path}."),
            )

    def open_strokes(self) -> None:
        def add(found: tuple[Dataset, list[tuple[Any, ...]]]) -> None:
            (dataset, contents), picker = found, self._controls.images
            self.adopt_classes(dataset.classes.names, Path(path))
            groups = [self._layers.add_painted(*content) for content in contents]
            picker.per_image.setValue(len(groups[0]))
            picker.offer(self._layers.images(), [layer for group in groups for layer in group])

        if path := QFileDialog.getExistingDirectory(self._controls, "Open a folder of images and strokes"):
            self._runner.start(lambda: _read_painted(path), add)

    def label_folder(self) -> None:
        def report(batch: BatchReport) -> None:
            lines = [f"Labelled {_images(len(batch.masks))} into {output}."]
            if batch.unfamiliar:
                lines.append(f"{len(batch.unfamiliar)} unlike anything in training: see {UNFAMILIAR}.")
            if failures := list(batch.failures.values()):
                lines += [f"{len(failures)} failed:", *failures[:_FAILURES_SHOWN]]
            self._controls.say("\n".join(lines), is_problem=len(lines) > 1)

        self._check_model()
        outputs, ask = self._model.outputs(areas=True), QFileDialog.getExistingDirectory
        images = ask(self._controls, "The folder of images to label")
        if output := images and ask(self._controls, "The folder to write the results to"):
            self._with_model(
                lambda model: label_files(model, images, output, outputs=outputs, resume=True), report
            )

    def _check_model(self) -> TrainedModel:
        if self._model.trained is None:
            raise InputError("Train or load a model first.")
        return self._model.trained

    def _with_model(self, work: Callable[[Segmenter], Any], on_result: Callable[[Any], None]) -> None:
        """Wait for any training that is under way, or the model would lack the latest strokes."""

        def start(_: None) -> None:
            trained = self._check_model()
            self._runner.start(lambda: work(trained.final), on_result)

        self._runner.start(lambda: None, start)


def _read_painted(path: str) -> tuple[Dataset, list[tuple[Any, ...]]]:
    """A data set, and for each image the arguments of `PluginLayers.add_painted`."""
    dataset = load_dataset(path)
    if dataset.kind == "boxes" or len(dataset) > _MOST_OPENED_IMAGES:
        raise InputError(f"{path}: expected masks or strokes on up to {_MOST_OPENED_IMAGES} images")
    contents = []
    for sample in dataset.samples:
        objects = sample.read_objects() if dataset.kind == "objects" else None
        contents.append((sample.stem, sample.image.read(), sample.image.spacing, sample.read_mask(), objects))
    return dataset, contents


def _images(count: int) -> str:
    return f"{count} image{'s' * (count != 1)}"
