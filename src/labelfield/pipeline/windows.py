"""One window of an image or a volume, to be labelled without the rest."""

from dataclasses import dataclass, fields

import numpy as np

from labelfield.annotations.dataset import Sample
from labelfield.images.opening import open_stack
from labelfield.images.source import DerivedSource, ImageSource
from labelfield.images.tiles import Window
from labelfield.models.labelling import Labeller, Labelling
from labelfield.pipeline.stacks import PreparedStack


def around(prepared: PreparedStack, window: Window) -> tuple[PreparedStack, tuple[slice, ...]]:
    """A stack of one frame, cut down to a window and the model's margin, and where the window lies in it."""
    [frame], labellers = prepared.stack.frames, prepared.labellers
    axes = len(labellers[0].sample.image.grid)
    margins = [0] * (len(frame.grid) - axes) + np.broadcast_to(labellers[0].tile_margin, axes).tolist()
    seen = window.grown(margins).overlap(frame.bounds)
    if seen != frame.bounds:
        own = Window(*seen.start[-axes:], *seen.stop[-axes:])
        labellers = labellers if axes == len(frame.grid) else labellers[seen.slices[0]]
        labellers = tuple(_CutLabeller.of(one, own) for one in labellers)
        prepared = PreparedStack(open_stack(_Cut(frame, seen)), labellers)
    return prepared, window.within(seen).slices


class _Cut(DerivedSource):
    def __init__(self, base: ImageSource, window: Window) -> None:
        super().__init__(base)
        self.shape, self.georeference, self._corner = (*window.shape, base.bands), None, window.start
        self.valid = base.valid and _Cut(base.valid, window)

    def in_base(self, window: Window | None) -> Window:
        return Window(*np.add(window or self.bounds, self._corner * 2).tolist())

    def read(self, window: Window | None = None) -> np.ndarray:
        return self.base.read(self.in_base(window))


@dataclass(frozen=True, kw_only=True)
class _CutLabeller(Labeller):
    """It asks the labeller of the whole image, which knows its intensity scale and the strokes on it."""

    whole: Labeller
    cut: _Cut

    @classmethod
    def of(cls, whole: Labeller, window: Window) -> Labeller:
        cut = _Cut(whole.sample.image, window)
        shared = {field.name: getattr(whole, field.name) for field in fields(Labeller)}
        # The cut includes its margins, so up to the size of a tile with margins it is labelled in one piece.
        fits = np.less_equal(window.shape, np.add(whole.tile_side, np.multiply(2, whole.tile_margin)))
        sides = tuple(np.where(fits, window.shape, whole.tile_side).tolist())
        shared.update(sample=Sample(whole.sample.stem, cut), tile_side=sides)
        return cls(**shared, whole=whole, cut=cut)

    def label(self, window: Window | None = None, probabilities: bool = False) -> Labelling:
        return self.whole.label(self.cut.in_base(window), probabilities)

    def rgb(self, pixels: np.ndarray) -> np.ndarray:
        return self.whole.rgb(pixels)
