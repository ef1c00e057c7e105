"""Gather the parts of a stack's labelling into rasters, which are on disk when memory would not do."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.images.source import Stack
from labelfield.images.tiles import Window
from labelfield.images.views import Converted
from labelfield.outputs.canvas import Canvas, NpyFile
from labelfield.outputs.request import Outputs
from labelfield.pipeline.stacks import PreparedStack
from labelfield.pipeline.tiled import Tiling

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


def paint(
    prepared: PreparedStack, outputs: Outputs, scratch: Path, probabilities: Path | None = None
) -> Painting:
    """Label a stack. Large rasters go in the folder `scratch`, and the `probabilities` in a .npy file."""
    stack, first = prepared.stack, prepared.labellers[0]
    grid, class_count = stack.slices[0].grid, len(first.classes)
    kinds = {
        "labels": (True, np.uint8),
        "numbers": (first.finds_objects and outputs.needs_objects, np.uint32),
        "confidence": (outputs.objects, np.uint16),
        "uncertainty": (outputs.uncertainty, np.uint8),
    }
    canvases = {
        name: Canvas(scratch / f"{name}.npy", (len(stack.slices), *grid), dtype)
        for name, (wanted, dtype) in kinds.items()
        if wanted
    }
    file = probabilities and NpyFile(probabilities, (*stack.shape, class_count, *grid), np.float32)
    is_doubted = outputs.uncertainty or outputs.rank
    tiling = Tiling(prepared.labellers, bool(file) or is_doubted or outputs.objects)
    total_doubt, measured = 0.0, 0
    for image_index, window, part in tiling:
        index = image_index * len(stack.slices) // len(prepared.labellers)
        canvases["labels"].paste(index, window, part.labels)
        if "numbers" in canvases:
            assert part.objects is not None
            canvases["numbers"].paste(index, window, part.objects)
        if part.probabilities is None:
            continue
        if file:
            _paste_probabilities(file, index, window, part.probabilities)
        if outputs.objects:
            canvases["confidence"].paste(
                index, window, np.rint(_CERTAIN * part.confidence()).astype(np.uint16)
            )
        if is_doubted:
            doubt = part.uncertainty()
            total_doubt += float(doubt.sum(dtype=np.float64))
            measured += int(np.count_nonzero(part.labels != UNLABELLED))
        if outputs.uncertainty:
            canvases["uncertainty"].paste(index, window, np.rint(255 * doubt).astype(np.uint8))

    rasters = {name: Stack(canvas.slices(), stack.axes, stack.shape) for name, canvas in canvases.items()}
    return Painting(
        rasters["labels"],
        converted(rasters["numbers"], tiling.joined().take) if "numbers" in rasters else None,
        converted(rasters["confidence"], lambda stored: stored / _CERTAIN) if outputs.objects else None,
        rasters.get("uncertainty"),
        total_doubt / max(measured, 1),
        tiling.novelty(),
    )


def converted(stack: Stack, convert: Callable[[np.ndarray], np.ndarray]) -> Stack:
    return stack._replace(slices=tuple(Converted(image, convert) for image in stack.slices))


def _paste_probabilities(file: NpyFile, first_slice: int, window: Window, probabilities: np.ndarray) -> None:
    """The file has a plane for each class of each slice."""
    face = Window(window.top, window.left, window.bottom, window.right)
    first_slice += window.start[0] if len(window.shape) == 3 else 0
    planes = np.moveaxis(probabilities, -1, -3).reshape(-1, *face.shape)
    file.paste(first_slice * probabilities.shape[-1], face, planes)
