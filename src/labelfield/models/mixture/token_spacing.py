"""Space the tokens further apart where they are costly, and validation cannot tell the difference.

Small training images get close tokens, which would make each megapixel of a large image many times as slow.
"""

from dataclasses import replace

import numpy as np

from labelfield.learning.mlp import MlpSettings
from labelfield.models.mixture.features.grid import GridExtractor, fit_components
from labelfield.models.mixture.training_set import TrainingSet
from labelfield.models.mixture.unary.samples import draft_miou, draw_samples

_AFFORDABLE_PITCH = 8
_NEGLIGIBLE = 0.01
"""Of the drafts' held-out mean IoU."""


def with_cheapest_tokens(data: TrainingSet, settings: MlpSettings, rng: np.random.Generator) -> TrainingSet:
    """Double the tokens' pitch until it is affordable, or would cost accuracy."""
    if not (cheaper := _at_double_pitch(data)):
        return data
    seed = int(rng.integers(2**32))
    least = _score(data, settings, seed) - _NEGLIGIBLE
    while cheaper and _score(cheaper, settings, seed) >= least:
        data, cheaper = cheaper, _at_double_pitch(cheaper)
    return data


def _at_double_pitch(data: TrainingSet) -> TrainingSet | None:
    """None if there are no tokens, or they are affordable already."""
    extractor = data.reader.extractor
    if not isinstance(extractor, GridExtractor) or not extractor.tokens:
        return None
    if extractor.tokens.pitch >= _AFFORDABLE_PITCH:
        return None
    unfitted = replace(extractor.tokens, pitch=2 * extractor.tokens.pitch, projections=())
    _, (tokens,) = fit_components(data.statistics.patches, data.reader.scaling, [unfitted])
    return replace(data, reader=replace(data.reader, extractor=replace(extractor, tokens=tokens)))


def _score(data: TrainingSet, settings: MlpSettings, seed: int) -> float:
    samples, _ = draw_samples(data, np.random.default_rng(seed))
    return draft_miou(data, samples, samples.targets, settings, seed)
