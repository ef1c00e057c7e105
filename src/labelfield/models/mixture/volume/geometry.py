"""How far apart a volume's slices lie, measured in the pixels of a slice."""

import numpy as np

from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

_PROBES, _PROBE_SIDE = 5, 256
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_UNRELATED = 64.0
"""The distance of slices that differ as much as any two places in one slice."""
_ALIKE = 0.95
_MISSTATED = 3
"""Many programs write a depth of 1 when they know none. Slices this many times as unlike overrule it."""
_CUBE_TOLERANCE = 1.5


def slice_distance(volume: ImageSource, axis: int) -> float:
    """What the volume's spacing states or, failing that, what its pixels show."""
    shown = _apparent_distance(volume, axis)
    if volume.spacing is None:
        return shown
    sizes = list(volume.spacing.sizes)
    stated = sizes.pop(axis) / min(sizes)
    return shown if shown > _MISSTATED * max(stated, 1) else stated


def are_cubes(distance: float) -> bool:
    """Whether the voxels of slices this far apart are about as deep as they are wide."""
    return 1 / _CUBE_TOLERANCE <= distance <= _CUBE_TOLERANCE


def _apparent_distance(volume: ImageSource, axis: int) -> float:
    """The least shift within a slice that changes its pixels about as much as a step to the next slice."""
    face = volume.bounds.face(axis)
    corner = [max(side - _PROBE_SIDE, 0) // 2 for side in face.shape]
    face = Window(*corner, *(edge + _PROBE_SIDE for edge in corner)).overlap(face)
    lags = [lag for lag in _LAGS if 2 * lag <= min(face.shape)]
    changes = np.zeros(1 + len(lags))
    for index in {(2 * at + 1) * (volume.grid[axis] - 1) // (2 * _PROBES) for at in range(_PROBES)}:
        window = face.through(axis, index, index + 2).overlap(volume.bounds)
        pixels = volume.read(window)
        values = np.ma.masked_invalid(pixels.astype(np.float64))
        if (missing := volume.missing(pixels, window)) is not None:
            values[missing] = np.ma.masked
        pair = np.moveaxis(values, axis, 0)
        shifted = [(pair[:, lag:] - pair[:, :-lag], pair[:, :, lag:] - pair[:, :, :-lag]) for lag in lags]
        # Variances, since a slice that is brighter than the next lies no farther from it.
        changes += [
            np.mean([np.ma.filled(one.var(), 0) for one in differences])
            for differences in ([pair[0] - pair[-1]], *shifted)
        ]
    across, within = changes[0], changes[1:]
    halfway = np.sqrt(within * np.append(within[1:], within[-1:]))
    return next(
        (lag for lag, limit in zip(lags, halfway, strict=True) if _ALIKE * across <= limit), _UNRELATED
    )
