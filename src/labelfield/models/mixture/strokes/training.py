"""Train a model on strokes: choose the patches, read them, and run the rounds."""

from dataclasses import replace

import numpy as np

from labelfield.annotations.dataset import Dataset, Sample, spread
from labelfield.errors import InputError
from labelfield.features.scaling import Scaling
from labelfield.images.tiles import cut_tiles
from labelfield.models.mixture.decoder.base import SuperpixelDecoder
from labelfield.models.mixture.decoder.blend import BlendDecoder
from labelfield.models.mixture.features.grid import GridSettings, fit_components, tiling
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import LabelStatistics, Patch, count_labels_by_tile
from labelfield.models.mixture.strokes.constants import COLOUR_DECAY, choose_rounds
from labelfield.models.mixture.strokes.paint import PaintedTile, Strokes
from labelfield.models.mixture.strokes.reading import read_patches
from labelfield.models.mixture.strokes.recognition import recognise_held_out
from labelfield.models.mixture.strokes.rounds import self_train
from labelfield.models.mixture.strokes.views import StrokeExtractor
from labelfield.models.mixture.training_set import TrainingSet

_LEAST_COVERING = 4
"""So many patches are kept whole beyond any budget, if it takes that many to show every class."""
_WHOLE_SUPERPIXELS, _QUICK_WHOLE_SUPERPIXELS, _MOST_WHOLE_PATCHES = 270_000, 70_000, 32


def fit_from_strokes(
    dataset: Dataset,
    statistics: LabelStatistics,
    scaling: Scaling,
    settings: MixtureSettings,
    rng: np.random.Generator,
) -> tuple[MixtureModel, TrainingSet]:
    """Learn from labels that show neither outlines nor how common each class is."""
    assert isinstance(settings.extractor, GridSettings)
    # The width of a stroke is that of the brush, and says nothing of the size of things.
    size, tokens = settings.extractor.scales(statistics.typical_area, thickness=0)
    side, margin = tiling(size)
    statistics = count_labels_by_tile(dataset, side, margin)
    budget = _WHOLE_SUPERPIXELS if settings.folds > 1 else _QUICK_WHOLE_SUPERPIXELS
    whole = list(filter(_is_usable, _choose_whole(dataset, statistics, side, margin, budget * size**2)))

    wide = tokens and replace(tokens, pitch=2 * tokens.pitch, widths=tokens.widths[-1:])
    colours, (tokens, wide) = fit_components(whole, scaling, [tokens, wide])
    extractor = StrokeExtractor(colours, size, tokens, wide_tokens=wide)
    data = TrainingSet.choose(statistics, extractor, scaling, settings.balance, settings.folds, rng)
    reading = read_patches(data.statistics.patches, whole, extractor, scaling, len(dataset.classes), rng)
    rounds = choose_rounds(tokens is not None, float(np.median(reading.painted.places.sum(axis=0))))
    (unary, crf), blend = self_train(reading, rounds, rng), BlendDecoder(colour_decay=COLOUR_DECAY)
    model = MixtureModel(
        classes=dataset.classes,
        scaling=scaling,
        extractor=extractor,
        unary=unary,
        crf=crf if settings.crf else None,
        inverse_temperature=rounds[-1].inverse_temperature,
        decoder=settings.decoder if isinstance(settings.decoder, SuperpixelDecoder) else blend,
        tile_side=side,
        tile_margin=margin,
        strokes=Strokes(
            tuple(map(PaintedTile.of, statistics.patches)),
            recognise_held_out(reading, rounds[0], settings.folds) if settings.folds > 1 else None,
        ),
    )
    return model, data


def _choose_whole(
    dataset: Dataset, statistics: LabelStatistics, side: int, margin: int, area: float
) -> list[Patch]:
    """Patches of about this `area` in all: first painted ones that hold every class, and then any others."""
    dtype = dataset.samples[0].image.dtype
    samples = [*dataset.samples, *(Sample(one.name, one) for one in dataset.unlabelled if one.dtype == dtype)]
    patches = [
        Patch(sample, tile) for sample in samples for tile in cut_tiles(sample.image.grid, side, margin)
    ]
    count = int(np.clip(area / np.mean([_area(patch) for patch in patches]), 1, _MOST_WHOLE_PATCHES))
    if len(patches) <= count:
        return patches
    chosen = spread(statistics.covering(-(-count // 2)), max(count, _LEAST_COVERING))
    others = [patch for patch in patches if patch not in chosen]
    return chosen + (spread(others, count - len(chosen)) if len(chosen) < count else [])


def _is_usable(patch: Patch) -> bool:
    """A damaged image that has no labels is no reason to stop."""
    try:
        return patch.sample.mask is not None or patch.read_pixels().size > 0
    except InputError:
        return False


def _area(patch: Patch) -> int:
    return int(np.prod(patch.tile.window.shape))
