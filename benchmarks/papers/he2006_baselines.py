"""The two methods in He et al.'s comparison that use no superpixels: a pixel classifier and mean shift."""

from functools import cache
from itertools import product

import cv2
import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.quadrature import lab_colours
from labelfield.learning.mlp import MlpSettings, fit_mlp
from labelfield.models.mixture.features.paper import PaperSettings
from labelfield.regions.graph import adjacency, components
from labelfield.regions.ncuts import merge_small
from labelfield.regions.segments import connected_segments, pair_agreement

TRAINING_PIXELS, TUNING_IMAGES = 60_000, 6
SPATIAL_RADIUS, COLOUR_RADII, LEAST_SHARES = 5, (6, 12, 24), (0.005, 0.02, 0.05)


def pair_score(mask, labels):
    """The paper's second metric, over the pixels whose class is known."""
    known = mask != UNLABELLED
    return pair_agreement(connected_segments(mask)[known], connected_segments(labels)[known])


def fit_pixel_classifier(dataset, scaling, rng):
    """An MLP on the features of the 3 x 3 window around a pixel, as a function from a sample to labels."""

    def windows(sample):
        planes = PaperSettings().planes(sample.image.read(), scaling)
        planes = np.pad(planes, ((0, 0), (1, 1), (1, 1)), mode="edge")
        return np.lib.stride_tricks.sliding_window_view(np.dstack(list(planes)), (3, 3), axis=(0, 1))

    inputs, labels = [], []
    for sample in dataset.samples:
        mask = sample.read_mask()
        at = tuple(rng.integers(side, size=TRAINING_PIXELS // len(dataset)) for side in mask.shape)
        inputs.append(windows(sample)[at].reshape(len(at[0]), -1))
        labels.append(mask[at])
    targets = (np.concatenate(labels)[:, None] == np.arange(len(dataset.classes))).astype(np.float32)
    mlp = fit_mlp(np.vstack(inputs), targets, MlpSettings(hidden=30, steps=1500, decay=1e-3), rng)

    def label(sample):
        around = windows(sample)
        return mlp.logits(around.reshape(-1, inputs[0].shape[1])).argmax(axis=1).reshape(around.shape[:2])

    return label


def tune_mean_shift(dataset, rng):
    """OpenCV's mean shift with the settings that segment a few training images best."""
    tuning = [dataset.samples[index] for index in rng.choice(len(dataset), TUNING_IMAGES, replace=False)]

    def score(settings):
        return sum(pair_score(sample.read_mask(), _mean_shift(sample.image, *settings)) for sample in tuning)

    best = max(product(COLOUR_RADII, LEAST_SHARES), key=score)
    return lambda sample: _mean_shift(sample.image, *best)


def _mean_shift(image, colour_radius, least_share):
    segments = _modes(image, colour_radius)
    return merge_small(segments, lab_colours(image.read()), least_share * segments.size)


@cache
def _modes(image, colour_radius):
    """Join the neighbouring pixels that reach nearly the same mode (Comaniciu and Meer, 2002)."""
    lab = cv2.cvtColor(image.read(), cv2.COLOR_RGB2Lab)
    modes = cv2.pyrMeanShiftFiltering(lab, SPATIAL_RADIUS, colour_radius).reshape(-1, 3).astype(np.float32)
    pairs = adjacency(np.arange(len(modes)).reshape(lab.shape[:2])).pairs
    alike = np.linalg.norm(modes[pairs[:, 0]] - modes[pairs[:, 1]], axis=1) < colour_radius / 4
    return components(pairs[alike], len(modes)).reshape(lab.shape[:2])
