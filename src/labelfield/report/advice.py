"""What a user can act on in a model of masks: its scale, its weak classes, and where to label next."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labelfield.learning.metrics import Agreement
from labelfield.models.mixture.estimate import Estimate
from labelfield.models.mixture.features.grid import GridExtractor
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.strokes import recognition
from labelfield.outputs.objects import background_of
from labelfield.report.parts import Key, keys_of

_GOOD_IOU, _GOOD_AREA_FACTOR = 0.7, 1.1
_MOST_MISTAKES, _LEAST_MISTAKE = 2, 0.02
_MOST_NAMES = 8
_NO_ESTIMATE = (
    "No estimate of IoU or areas: the labels were too few or too thin, or validation was off. "
    "To measure those, label another image in full and run `labelfield evaluate`."
)
_CORRECT = "Run `labelfield predict --overlay --uncertainty`, and paint where it is wrong or in doubt."


class ClassQuality(NamedTuple):
    """A class on held-out labels. The figures are NaN if none of it was held out."""

    key: Key
    iou: float
    area_error: float
    """The predicted area over the true area, less one."""

    @property
    def verdict(self) -> str:
        """Empty for a good class."""
        if math.isnan(self.iou):
            return "not held out"
        has_good_area = 1 / _GOOD_AREA_FACTOR <= 1 + self.area_error <= _GOOD_AREA_FACTOR
        return "" if self.iou >= _GOOD_IOU and has_good_area else "weak"


class Advice(NamedTuple):
    scale: list[str]
    """Sentences."""
    held_out: Agreement | None
    classes: list[ClassQuality]
    """The weakest first. Empty if the model has no estimate."""
    no_estimate: str
    """Why there is no estimate, and how to get one; empty if there is one."""
    next_steps: list[str]
    """Sentences, the most useful first."""

    @classmethod
    def on(cls, model: MixtureModel) -> Advice:
        keys, classes = keys_of(model.classes), []
        if found := model.reliability:
            classes = list(
                map(ClassQuality, keys, found.iou, np.subtract(found.area_bias, 1).tolist(), strict=True)
            )
            classes.sort(key=lambda one: np.nan_to_num(one.iou, nan=-1))
        if model.estimate is not None:
            no_estimate, steps = "", list(_from_estimate(model.estimate, keys, classes))
        elif model.strokes is not None:
            no_estimate, *steps = *recognition.advice(model.strokes.recognised, model.classes.names), _CORRECT
        else:
            no_estimate, steps = _NO_ESTIMATE, [_CORRECT]
        ranking = "Run `labelfield predict --rank` on new images, and label those at the top of ranking.csv."
        held_out = Agreement(model.estimate.final) if model.estimate else None
        return cls(list(_scale(model)), held_out, classes, no_estimate, [*steps, ranking])


def lines(model: MixtureModel) -> Iterator[str]:
    """For the terminal."""
    advice, width = Advice.on(model), max(map(len, model.classes.names))
    yield "Working scale"
    yield from (f"  {sentence}" for sentence in advice.scale)
    if advice.held_out is None:
        yield f"\n{advice.no_estimate}"
    else:
        yield f"\nClasses on held-out labels, weakest first (mean IoU {advice.held_out.miou:.1%})"
    for one in advice.classes:
        figures = "" if math.isnan(one.iou) else f"IoU {one.iou:6.1%}, area {one.area_error:+z5.0%}  "
        yield f"  {one.key.name:{width}}  {figures}{one.verdict}".rstrip()
    yield "\nWhere to label next"
    yield from (f"  {sentence}" for sentence in advice.next_steps)


def _scale(model: MixtureModel) -> Iterator[str]:
    spacing = model.spacing

    def length(pixels: float) -> str:
        physical = f" ({pixels * spacing.sizes[-1]:.3g} {spacing.unit})" if spacing else ""
        return f"{pixels:.3g} pixels{physical}"

    if spacing:
        yield f"It works at a pixel size of {spacing}, and resamples images that state another."
    else:
        yield (
            "It knows no pixel size, so new images need the magnification of the training images. "
            "To label other magnifications, train with `--pixel-size`."
        )
    if isinstance(grid := model.extractor, GridExtractor):
        tokens = f", and the backbone's tokens lie {length(grid.tokens.pitch)} apart" if grid.tokens else ""
        yield f"Its superpixels are {length(grid.size)} wide{tokens}."
    if depth := model.depth:
        links = f", and links those up to {length(depth.reach)} apart" if depth.strength else ""
        yield f"It cuts a volume into slices along {'zyx'[depth.axis]}{links}."
    sizes = zip(model.classes.names, model.min_object_sizes or (), strict=False)
    countable = (pair for label, pair in enumerate(sizes) if label not in background_of(model.classes))
    if least := [f"{size:,} for “{name}”" for name, size in countable if size > 1]:
        elements = "voxels" if model.labels_volumes else "pixels"
        yield f"The fewest {elements} that count as an object: {_some(least)}."


def _from_estimate(estimate: Estimate, keys: list[Key], classes: list[ClassQuality]) -> Iterator[str]:
    if unknown := [f"“{one.key.name}”" for one in classes if math.isnan(one.iou)]:
        yield f"Label {_some(unknown)} in more places: there was too little to hold any out."
    table = estimate.final
    fractions = (table - np.diag(np.diag(table))) / np.maximum(table.sum(axis=1, keepdims=True), 1)
    for cell in np.argsort(-fractions, axis=None, kind="stable")[:_MOST_MISTAKES]:
        if (fraction := fractions.flat[cell]) >= _LEAST_MISTAKE:
            truth, found = (keys[label].name for label in divmod(cell, len(keys)))
            yield f"Label more “{truth}” where it looks like “{found}”: {fraction:.0%} was taken for that."
    if worst := [f"“{stem}” ({error:.1%} wrong)" for stem, error in estimate.worst_images if error > 0]:
        yield f"Check the labels of the worst images, and add others like them: {_some(worst)}."


def _some(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
