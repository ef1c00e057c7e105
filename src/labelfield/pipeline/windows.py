"""One window of an image or a volume, to be labelled without the rest."""

from dataclasses import replace

import numpy as np

from labelfield.images.opening import open_stack
from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller
from labelfield.pipeline.stacks import PreparedStack


def around(prepared: PreparedStack, window: Window) -> tuple[PreparedStack, tuple[slice, ...]]:
    """A stack of one frame, cut down to a window and the model's margin; and where the window lies in that.

    The intensity scale stays that of the whole frame.
    """
    [frame], labellers = prepared.stack.frames, prepared.labellers
    axes = len(labellers[0].sample.image.grid)
    margins = [0] * (len(frame.grid) - axes) + np.broadcast_to(labellers[0].tile_margin, axes).tolist()
    seen = window.grown(margins).overlap(frame.bounds)
    if seen != frame.bounds:
        own = Window(*seen.start[-axes:], *seen.stop[-axes:])
        labellers = labellers if axes == len(frame.grid) else labellers[seen.slices[0]]
        prepared = PreparedStack(open_stack(_Cut(frame, seen)), tuple(_on(one, own) for one in labellers))
    return prepared, window.within(seen).slices


def _on(labeller: Labeller, window: Window) -> Labeller:
    sample = labeller.sample
    if window == sample.image.bounds:
        return labeller
    scores = tuple(_Cut(one, window) for one in sample.external_scores)
    return labeller.on(replace(sample, image=_Cut(sample.image, window), external_scores=scores))


class _Cut(DerivedSource):
    def __init__(self, base: ImageSource, window: Window) -> None:
        super().__init__(base)
        self.shape, self.georeference, self._corner = (*window.shape, base.bands), None, window.start
        self.valid = base.valid and _Cut(base.valid, window)

    def read(self, window: Window | None = None) -> np.ndarray:
        return self.base.read(Window(*np.add(window or self.bounds, self._corner * 2).tolist()))
