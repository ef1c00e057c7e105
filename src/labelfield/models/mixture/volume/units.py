"""Bring training volumes whose types or ranges differ to the same units."""

from dataclasses import replace
from functools import partial

import numpy as np

from labelfield.annotations.dataset import Dataset
from labelfield.features.scaling import Scaling, level, sample_source
from labelfield.images.source import ImageSource
from labelfield.images.views import Converted

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_LEAST_GAIN, _FAR_CLOSER, _CLOSE = 1.5, 2, 0.25


def in_common_units(volumes: Dataset) -> tuple[Dataset, bool]:
    """The volumes in one type and range, and whether each had to be divided by its own level, as in MRI."""
    images = [sample.image for sample in volumes.samples]
    if is_relative := _differ_only_in_gain([pixels for pixels in map(sample_source, images) if len(pixels)]):
        convert = _over_level
    elif len({image.dtype for image in images}) > 1:
        widest = max(images, key=lambda image: image.dtype.itemsize)
        convert = Scaling.fit([image for image in images if image.dtype == widest.dtype]).in_training_units
    else:
        return volumes, False
    samples = tuple(replace(sample, image=convert(sample.image)) for sample in volumes.samples)
    return replace(volumes, samples=samples, unlabelled=tuple(map(convert, volumes.unlabelled))), is_relative


def _differ_only_in_gain(samples: list[np.ndarray]) -> bool:
    """Whether samples of pixels differ in level, and are alike once divided by it. An empty field is not."""
    if len(samples) < 2:
        return False
    levels = np.array(list(map(level, samples)))
    quantiles = np.array([np.quantile(pixels.mean(axis=1), _QUANTILES) for pixels in samples])
    raw, divided = (
        np.abs(logs - np.median(logs, axis=0)).mean(axis=1).max()
        for logs in (np.arcsinh(10 * quantiles / unit) for unit in (np.median(levels), levels[:, None]))
    )
    return bool(levels.max() > _LEAST_GAIN * levels.min() and divided < min(raw / _FAR_CLOSER, _CLOSE))


def _over_level(source: ImageSource) -> ImageSource:
    converted = Converted(source, partial(_divided, level(sample_source(source)), source.nodata))
    converted.nodata = None
    return converted


def _divided(divisor: float, nodata: float | None, pixels: np.ndarray) -> np.ndarray:
    values = (pixels / divisor).astype(np.float32)
    if nodata is not None:
        values[(pixels == nodata).all(axis=-1)] = np.nan
    return values
