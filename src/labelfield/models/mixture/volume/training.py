"""Train a mixture on volumes: the stages on the labelled planes, and then what joins the slices."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Dataset, spread
from labelfield.features.scaling import Scaling
from labelfield.models.mixture.crf.model import infer
from labelfield.models.mixture.decoder.network_fitting import NetworkSettings
from labelfield.models.mixture.features.grid import GridExtractor, GridSettings, fit_components
from labelfield.models.mixture.model import MixtureModel
from labelfield.models.mixture.settings import MixtureSettings
from labelfield.models.mixture.statistics import LabelStatistics, Patch
from labelfield.models.mixture.strokes.paint import PaintedTile
from labelfield.models.mixture.survey import Survey
from labelfield.models.mixture.training import Fitted, fit_surveyed
from labelfield.models.mixture.volume.geometry import slice_distance
from labelfield.models.mixture.volume.keys import Depth
from labelfield.models.mixture.volume.pieces import Piece, labelled_pieces, some_of
from labelfield.models.mixture.volume.sections import located, main_axis, sections
from labelfield.models.mixture.volume.slab_fitting import fit_slab_decoder
from labelfield.models.mixture.volume.slabs import LEAST_DEPTH
from labelfield.models.mixture.volume.units import in_common_units
from labelfield.models.rescaling import at_one_scale
from labelfield.regions.pooling import count_labels
from labelfield.runtime.tasks import map_tasks

_STRENGTHS = (0, 1, 2, 4, 8, 16)
_USUAL_STRENGTH, _USUAL_REACH = 2, 2
"""Of edges between slices that nothing could validate. The reach is in superpixels."""
_VALIDATED_SUPERPIXELS, _VALIDATED_SLICES = 80_000, 3
_WIDER = 4 / 3


@dataclass(frozen=True, kw_only=True)
class _PayingForNetwork(GridSettings):
    """Where slices lie over a token apart, fewer tokens pay for the network, which makes up for them."""

    distance: float
    fewest_pixels: int

    def fit(self, statistics: LabelStatistics, scaling: Scaling, rng: np.random.Generator) -> GridExtractor:
        size, tokens = self.scales(statistics.typical_area, statistics.thickness)
        if tokens and self.distance > tokens.pitch and statistics.counts.sum() >= self.fewest_pixels:
            tokens = replace(tokens, pitch=_WIDER * tokens.pitch)
        colours, (tokens,) = fit_components(statistics.patches, scaling, [tokens])
        return GridExtractor(colours, size, tokens)


def fit_volumes(dataset: Dataset, settings: MixtureSettings, rng: np.random.Generator) -> MixtureModel:
    """Train on masks or strokes in any planes of some volumes."""
    converted, is_relative = in_common_units(dataset)
    volumes, spacing = at_one_scale(converted)
    network = settings.decoder if isinstance(settings.decoder, NetworkSettings) else None
    planar = replace(settings, decoder=network.base) if network else settings
    # Objects are found in each z-slice, and joined from one to the next by their overlap.
    has_depth = isinstance(settings.extractor, GridSettings) and dataset.kind != "objects"
    axis = main_axis(volumes) if has_depth else 0
    if all(volume.labelled is None and min(volume.image.grid) >= LEAST_DEPTH for volume in volumes.samples):
        # Whole volumes have labels enough, and are often of anatomy, which has a top and a front.
        planar = replace(
            planar, changes=tuple(one for one in planar.changes if one not in ("mirror", "turn"))
        )
    if network and isinstance(grid := planar.extractor, GridSettings):
        distance = slice_distance(volumes.samples[0].image, axis)
        paying = _PayingForNetwork(**vars(grid), distance=distance, fewest_pixels=network.fewest_pixels)
        planar = replace(planar, extractor=paying)
    fitted = fit_surveyed(Survey.of(sections(volumes, axis, settings.folds), settings.rgb_bands), planar, rng)
    model = fitted.model
    if has_depth:
        model = _with_depth(fitted, axis, network, rng)
    if model.strokes and converted is not dataset:
        # Strokes recognise their planes by the pixels as the files hold them.
        stored = dict(zip(map(id, volumes.samples), at_one_scale(dataset)[0].samples, strict=True))
        patches = (
            Patch(stored[id(section.volume)].plane(section.index, section.axis), tile)
            for section, tile in located(fitted.data.statistics)
        )
        model = replace(model, strokes=replace(model.strokes, tiles=tuple(map(PaintedTile.of, patches))))
    return replace(model, spacing=spacing, scaling=replace(model.scaling, relative=is_relative))


def _with_depth(
    fitted: Fitted, axis: int, network: NetworkSettings | None, rng: np.random.Generator
) -> MixtureModel:
    """The model with its key slices and their edges, and with a network on slabs if that helps."""
    model, statistics = fitted.model, fitted.data.statistics
    extractor = model.extractor
    assert isinstance(extractor, GridExtractor)
    strength = 0 if model.crf is None else _USUAL_STRENGTH
    depth = Depth(axis, extractor.size / 2, strength, _USUAL_REACH * extractor.size)
    if model.strokes:
        painted = {(section.axis, section.index) for section, _ in located(statistics)}
        # Strokes are known mostly by their tokens, which change little within half of their pitch.
        apart = max(depth.key_distance, extractor.tokens.pitch / 2 if extractor.tokens else 0)
        return replace(model, depth=replace(depth, key_distance=apart, painted=tuple(sorted(painted))))
    depth = replace(depth, key_distance=min(depth.key_distance, statistics.thickness / 4))
    if model.estimate is None or statistics.is_scribbled:
        return replace(model, depth=depth)

    if network and extractor.tokens and statistics.counts.sum() >= network.fewest_pixels:
        # The network reads the slices in between, so the key slices can lie farther apart.
        pitch = extractor.tokens.pitch
        sparse = replace(
            depth, key_distance=max(depth.key_distance, min(pitch / 2, statistics.thickness / 4))
        )
        sparse, pieces = _with_validated_edges(fitted, sparse, rng)
        decoder, table = fit_slab_decoder(fitted, pieces, network, pitch, rng)
        estimate = replace(model.estimate, final=table)
        return replace(model, depth=sparse, decoder=decoder or model.decoder, estimate=estimate)
    return replace(model, depth=_with_validated_edges(fitted, depth, rng)[0])


def _with_validated_edges(
    fitted: Fitted, depth: Depth, rng: np.random.Generator
) -> tuple[Depth, list[Piece]]:
    """The depth with the strength of edges that suits the held-out labels, and those labels."""
    model, pieces = fitted.model, labelled_pieces(fitted, depth, rng)
    if model.crf is not None:
        costs = [
            model.extractor.superpixel_count(piece.folds.shape) * len(_some_slices(piece)) for piece in pieces
        ]
        chosen = some_of(pieces, costs, _VALIDATED_SUPERPIXELS, rng)
        losses = np.sum(list(map_tasks(partial(_losses, fitted.data.reader.class_weights), chosen)), axis=0)
        reach = max(depth.reach, 1.5 * max(piece.slices.distance for piece in chosen))
        depth = replace(depth, strength=_STRENGTHS[np.argmin(losses)], reach=reach)
    return depth, [
        piece._replace(slices=replace(piece.slices, depth=replace(depth, axis=piece.slices.depth.axis)))
        for piece in pieces
    ]


def _some_slices(piece: Piece) -> list[int]:
    return spread(list(piece.labelled), _VALIDATED_SLICES)


def _losses(class_weights: np.ndarray, piece: Piece) -> np.ndarray:
    """For each strength, the loss of `marginal_loss` on some of a piece's slices, taken as key slices."""
    slices, losses = piece.slices, np.zeros(len(_STRENGTHS))
    step = slices.depth.step(slices.distance)
    for index in _some_slices(piece):
        key, mask = slices.look(index), np.ascontiguousarray(piece.mask[index - piece.labelled.start])
        others = [slices.look(at).belief for at in (index - step, index + step) if at in slices.indices]
        message = slices.message(key, others)
        targets = count_labels(mask, key.given.superpixels.numbers, *message.shape) * class_weights
        for at, strength in enumerate(_STRENGTHS):
            losses[at] += np.sum(
                targets * (1 - np.sqrt(infer(slices.model.crf, key.field, strength * message)))
            )
    return losses
