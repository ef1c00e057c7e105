"""What `train` prints of a mixture."""

import math

from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.strokes.recognition import advice
from labelfield.models.network.model import NetworkModel


def summarise(model: MixtureModel | NetworkModel, validated: bool) -> str:
    scale = f", at a pixel size of {model.spacing}" if model.spacing else ""
    lines = [f"{len(model.classes)} classes, {_kind(model)}{scale}"]
    if isinstance(model, MixtureModel) and model.strokes is not None:
        return "\n".join(lines + advice(model.strokes.recognised, model.classes.names))
    if model.estimate is None:
        reason = "the labels are too few, or are only strokes" if validated else "validation is off"
        return f"{lines[0]}\nNo held-out estimate: {reason}."
    return "\n".join(lines + _held_out(model.estimate, model.classes.names))


def _kind(model: MixtureModel | NetworkModel) -> str:
    if isinstance(model, NetworkModel):
        return "labelled by a small U-Net"
    contexts = len(model.unary.frequencies)
    return "labelled on superpixels" + f" in {contexts} contexts" * (contexts > 1)


def _held_out(estimate: Estimate, names: tuple[str, ...]) -> list[str]:
    stages = {"classifier alone:": estimate.unary, "whole model:": estimate.final}
    scored = {stage: Agreement(table) for stage, table in stages.items() if table is not None}
    lines = [
        f"Held out, {stage:17} mean IoU {found.miou:.1%}, accuracy {found.accuracy:.1%}"
        for stage, found in scored.items()
    ]
    width, (biases, ious) = max(map(len, names)), estimate.reliability
    for name, iou, bias in zip(names, ious, biases, strict=True):
        figures = "not held out" if math.isnan(iou) else f"IoU {iou:6.1%}, area {bias - 1:+z.0%}"
        lines.append(f"  {name:{width}}  {figures}")
    if worst := ", ".join(f"{stem} ({error:.1%} wrong)" for stem, error in estimate.worst_images):
        lines.append(f"Worst images: {worst}")
    return lines
