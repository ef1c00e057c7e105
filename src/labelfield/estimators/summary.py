"""What `train` prints of a mixture."""

import math

from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.decoder.network import NetworkDecoder
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.strokes.recognition import advice


def summarise(model: MixtureModel, validated: bool) -> str:
    scale = f", at a pixel size of {model.spacing}" if model.spacing else ""
    contexts = f" in {count} contexts" if (count := len(model.unary.frequencies)) > 1 else ""
    lines = [f"{len(model.classes)} classes{contexts}{scale}{' (a light mixture)' * _is_light(model)}"]
    if model.strokes is not None:
        return "\n".join(lines + advice(model.strokes.recognised, model.classes.names))
    if model.estimate is None:
        reason = "the labels are too few, or are only strokes" if validated else "validation is off"
        return f"{lines[0]}\nNo held-out estimate: {reason}."
    return "\n".join(lines + _held_out(model.estimate, model.classes.names))


def _is_light(model: MixtureModel) -> bool:
    return isinstance(model.decoder, NetworkDecoder) and isinstance(model.decoder.base, SuperpixelDecoder)


def _held_out(estimate: Estimate, names: tuple[str, ...]) -> list[str]:
    stages = {"classifier alone:": Agreement(estimate.unary), "whole model:": Agreement(estimate.final)}
    lines = [
        f"Held out, {stage:17} mean IoU {found.miou:.1%}, accuracy {found.accuracy:.1%}"
        for stage, found in stages.items()
    ]
    width, (biases, ious) = max(map(len, names)), estimate.reliability
    for name, iou, bias in zip(names, ious, biases, strict=True):
        figures = "not held out" if math.isnan(iou) else f"IoU {iou:6.1%}, area {bias - 1:+z.0%}"
        lines.append(f"  {name:{width}}  {figures}")
    if worst := ", ".join(f"{stem} ({error:.1%} wrong)" for stem, error in estimate.worst_images):
        lines.append(f"Worst images: {worst}")
    return lines
