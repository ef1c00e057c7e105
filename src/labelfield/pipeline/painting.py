"""Gather the parts of a stack's labelling into rasters, which are on disk when memory would not do."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.source import Stack
from labelfield.images.views import Converted
from labelfield.outputs.canvas import Canvas
from labelfield.outputs.request import Outputs
from labelfield.pipeline.checkpoints import Checkpoints
from labelfield.pipeline.stacks import PreparedStack
from labelfield.pipeline.tiled import Tiling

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

    The folder is made only for large rasters, and for the probabilities, as `PROBABILITIES`.
    """
    canvases, checkpoints = _canvases(prepared, outputs, scratch), Checkpoints(scratch)
    is_soft = outputs.probabilities or outputs.uncertainty or outputs.rank or outputs.objects
    tiling, doubt, measured = Tiling(prepared.labellers, is_soft), 0.0, 0
    if state := checkpoints.load():
        tiles, doubt, measured = state
        tiling.restore(tiles)
    stack = prepared.stack
    slices_per_image = len(stack.slices) // len(prepared.labellers)
    for parts in tiling.by_tile():
        for index, window, part in parts:
            values: dict[str, Any] = dict(vars(part))
            if outputs.objects:
                values["confidence"] = np.rint(_CERTAIN * part.confidence()).astype(np.uint16)
            if outputs.uncertainty or outputs.rank:
                uncertainty = part.uncertainty()
                values["uncertainty"] = np.rint(255 * uncertainty).astype(np.uint8)
                doubt += float(uncertainty.sum(dtype=np.float64))
                measured += int(np.count_nonzero(part.labels != UNLABELLED))
            for name, canvas in canvases.items():
                canvas.paste(index * slices_per_image, window, values[name])
        if checkpoints.is_due() and all(canvas.is_on_disk for canvas in canvases.values()):
            checkpoints.save((tiling.state(), doubt, measured))

    def raster(name: str) -> Stack:
        return Stack(canvases[name].slices(), stack.axes, stack.shape)

    return Painting(
        raster("labels"),
        converted(raster("objects"), tiling.joined().take) if "objects" in canvases else None,
        converted(raster("confidence"), lambda stored: stored / _CERTAIN) if outputs.objects else None,
        raster("uncertainty") if outputs.uncertainty else None,
        doubt / max(measured, 1),
        tiling.novelty(),
    )


def _canvases(prepared: PreparedStack, outputs: Outputs, scratch: Path) -> dict[str, Canvas]:
    stack, first = prepared.stack, prepared.labellers[0]
    kinds = {
        "labels": (True, np.uint8),
        "objects": (first.finds_objects and outputs.needs_objects, np.uint32),
        "confidence": (outputs.objects, np.uint16),
        "uncertainty": (outputs.uncertainty, np.uint8),
    }
    canvases = {
        name: Canvas(scratch / f"{name}.npy", (len(stack.slices), *stack.slices[0].grid), dtype)
        for name, (wanted, dtype) in kinds.items()
        if wanted
    }
    if outputs.probabilities:
        path, bands = scratch / PROBABILITIES, len(first.classes)
        canvases["probabilities"] = Canvas(path, prepared.shape, np.float32, bands, on_disk=True)
    return canvases


def converted(stack: Stack, convert: Callable[[np.ndarray], np.ndarray]) -> Stack:
    return stack._replace(slices=tuple(Converted(image, convert) for image in stack.slices))
