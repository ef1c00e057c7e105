"""Gather the parts of a stack's labelling into rasters, which are on disk when memory would not do."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.source import Stack
from labelfield.images.tiles import Window
from labelfield.images.views import Converted
from labelfield.outputs.canvas import Canvas, NpyFile
from labelfield.outputs.request import Outputs
from labelfield.pipeline.checkpoints import Checkpoints
from labelfield.pipeline.stacks import PreparedStack
from labelfield.pipeline.tiled import Part, Tiling

PROBABILITIES = "probabilities.npy"

_CERTAIN = np.iinfo(np.uint16).max


@dataclass(frozen=True)
class Painting:
    """Rasters with the axes of the labelled stack. Those that the outputs do not need are None."""

    labels: Stack
    numbers: Stack | None
    """The model's own objects, joined across tiles."""
    confidence: Stack | None
    """The probability of each pixel's class."""
    uncertainty: Stack | None
    """From 0 to 255."""
    mean_uncertainty: float
    novelty: float | None


def paint(prepared: PreparedStack, outputs: Outputs, scratch: Path) -> Painting:
    """Label a stack, or finish what an interrupted run began in the folder `scratch`.

    Large rasters are kept there, and so are the probabilities, as `PROBABILITIES`, if they are wanted.
    """
    rasters, checkpoints = _Rasters(prepared, outputs, scratch), Checkpoints(scratch)
    is_soft = outputs.probabilities or outputs.uncertainty or outputs.rank or outputs.objects
    tiling = Tiling(prepared.labellers, is_soft)
    if state := checkpoints.load():
        tiling.restore(state)
        rasters.doubt_sums = state["doubt sums"]
    for parts in tiling.by_tile():
        for part in parts:
            rasters.paste(part)
        if rasters.are_on_disk:
            checkpoints.save_if_due(lambda: tiling.state() | {"doubt sums": rasters.doubt_sums})

    stacks, (total_doubt, measured) = rasters.stacks(), rasters.doubt_sums.tolist()
    return Painting(
        stacks["labels"],
        converted(stacks["numbers"], tiling.joined().take) if "numbers" in stacks else None,
        converted(stacks["confidence"], lambda stored: stored / _CERTAIN) if outputs.objects else None,
        stacks.get("uncertainty"),
        total_doubt / max(measured, 1),
        tiling.novelty(),
    )


class _Rasters:
    def __init__(self, prepared: PreparedStack, outputs: Outputs, scratch: Path) -> None:
        self._stack, self._outputs, first = prepared.stack, outputs, prepared.labellers[0]
        self._slices_per_image = len(self._stack.slices) // len(prepared.labellers)
        grid = self._stack.slices[0].grid
        kinds = {
            "labels": (True, np.uint8),
            "numbers": (first.finds_objects and outputs.needs_objects, np.uint32),
            "confidence": (outputs.objects, np.uint16),
            "uncertainty": (outputs.uncertainty, np.uint8),
        }
        self._canvases = {
            name: Canvas(scratch / f"{name}.npy", (len(self._stack.slices), *grid), dtype)
            for name, (wanted, dtype) in kinds.items()
            if wanted
        }
        self.are_on_disk = all((scratch / f"{name}.npy").exists() for name in self._canvases)
        if outputs.probabilities:
            shape = (*self._stack.shape, len(first.classes), *grid)
            self._probabilities = NpyFile(scratch / PROBABILITIES, shape, np.float32)
        self.doubt_sums = np.zeros(2)
        """The total uncertainty, and the number of measured pixels."""

    def paste(self, part: Part) -> None:
        (image_index, window, labelling), outputs = part, self._outputs
        index = image_index * self._slices_per_image
        values: dict[str, Any] = {"labels": labelling.labels, "numbers": labelling.objects}
        if outputs.objects:
            values["confidence"] = np.rint(_CERTAIN * labelling.confidence()).astype(np.uint16)
        if outputs.uncertainty or outputs.rank:
            doubt = labelling.uncertainty()
            self.doubt_sums += (doubt.sum(dtype=np.float64), np.count_nonzero(labelling.labels != UNLABELLED))
            values["uncertainty"] = np.rint(255 * doubt).astype(np.uint8)
        for name, canvas in self._canvases.items():
            canvas.paste(index, window, values[name])
        if outputs.probabilities:
            assert labelling.probabilities is not None
            _paste_probabilities(self._probabilities, index, window, labelling.probabilities)

    def stacks(self) -> dict[str, Stack]:
        axes, shape = self._stack.axes, self._stack.shape
        return {name: Stack(canvas.slices(), axes, shape) for name, canvas in self._canvases.items()}


def converted(stack: Stack, convert: Callable[[np.ndarray], np.ndarray]) -> Stack:
    return stack._replace(slices=tuple(Converted(image, convert) for image in stack.slices))


def _paste_probabilities(file: NpyFile, first_slice: int, window: Window, probabilities: np.ndarray) -> None:
    """The file has a plane for each class of each slice."""
    face = Window(window.top, window.left, window.bottom, window.right)
    first_slice += window.start[0] if len(window.shape) == 3 else 0
    planes = np.moveaxis(probabilities, -1, -3).reshape(-1, *face.shape)
    file.paste(first_slice * probabilities.shape[-1], face, planes)
