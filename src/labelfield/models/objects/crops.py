"""The crops that the object network learns from, and its loss on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import Variation
from labelfield.learning.unet.dice import dice_gradients
from labelfield.learning.unet.training import Example
from labelfield.models.mixture.decoder.crops import Centres, Cropper, TrainingImage
from labelfield.models.objects.flows import flows_of

_UNIT_SIDE, _WEIGHT_RANGE, _WEIGHT_REACH = 20, (0.2, 4), 5
"""A pixel weighs 20 over the root of its object's area, so that small objects count. So do those near it."""
_FLOW_WEIGHT = 10
_WITHOUT_TOKENS = 0.3
_ON_OBJECTS, _ANY_ANGLE, _LOG_STRETCH = 0.5, 0.7, 0.15


class Target(NamedTuple):
    mask: np.ndarray
    maps: np.ndarray
    """(H, W, 4) float32: the flow down and across, the weight of the class, and that of the flow."""


class ObjectImage(NamedTuple):
    """A patch at the network's scale."""

    image: TrainingImage
    maps: np.ndarray
    """As in `Target`."""
    centres: np.ndarray
    """(n, 2): a row and a column in each object."""

    @classmethod
    def of(cls, image: TrainingImage, objects: np.ndarray, is_whole: np.ndarray) -> ObjectImage:
        """`is_whole` says, for each number, whether all of its outline is known, and so its flow."""
        areas = np.bincount(objects.ravel())
        by_object = (_UNIT_SIDE / np.sqrt(np.maximum(areas, 1))).clip(*_WEIGHT_RANGE)
        own = np.where(objects > 0, by_object[objects], 0)
        near = scipy.ndimage.maximum_filter(own, _WEIGHT_REACH)
        weights = np.select([own > 0, near > 0], [own, near], 1)
        maps = np.dstack([flows_of(objects), weights, weights * is_whole[objects]]).astype(np.float32)
        boxes = [box for box in scipy.ndimage.find_objects(objects) if box]
        centres = np.array([[(side.start + side.stop) // 2 for side in box] for box in boxes], np.intp)
        return cls(image, maps, centres.reshape(-1, 2))


@dataclass
class ObjectCrops:
    """Draws half of its crops around objects, whatever their size, and the others around any labels."""

    cropper: Cropper
    images: Sequence[ObjectImage]
    inverts: bool
    """Whether half of the crops swap dark and bright."""

    def __post_init__(self) -> None:
        self._anywhere = Centres([one.image.mask for one in self.images])
        places = [
            (number, centre)
            for number, one in enumerate(self.images)
            for centre in one.centres[one.image.mask[*one.centres.T] != UNLABELLED]
        ]
        numbers = np.array([number for number, _ in places], np.intp)
        self._places, self._reach = places, np.cumsum(np.bincount(numbers)[numbers] ** -0.5)

    def draw(self, rng: np.random.Generator) -> Example:
        if self._places and rng.random() < _ON_OBJECTS:
            number, centre = self._places[np.searchsorted(self._reach, rng.random() * self._reach[-1])]
        else:
            number, centre = self._anywhere.draw(rng)
        cropper, (image, maps, _) = self.cropper, self.images[number]
        variation = Variation.draw(cropper.changes, rng)
        angle = rng.uniform(0, 2 * np.pi) if "turn" in cropper.changes and rng.random() < _ANY_ANGLE else 0
        turn = variation.orientation @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        log_sides = cropper.log_zoom * rng.uniform(-1, 1) + _LOG_STRETCH * rng.uniform(-1, 1) * np.array(
            [1, -1]
        )
        matrix = cropper.placed(turn * np.exp(log_sides), image.mask.shape, centre, rng)

        pixels, context = cropper.inputs(image, matrix, variation, rng)
        if rng.random() < _WITHOUT_TOKENS:
            context = None
        mask, maps = (
            cropper.warp(image.mask, matrix, cv2.INTER_NEAREST, UNLABELLED),
            cropper.warp(maps, matrix),
        )
        maps[..., :2] = maps[..., :2] @ turn[::-1, ::-1].astype(np.float32)  # The matrix has x before y.
        return Example(
            -pixels if self.inverts and rng.random() < 0.5 else pixels, context, Target(mask, maps)
        )


def object_gradients(outputs: Sequence[np.ndarray], targets: Sequence[Target]) -> list[np.ndarray]:
    """Derivatives of the Dice loss of the classes, plus the weighted mean squared error of the flows."""
    masks, maps = (np.stack(part) for part in zip(*targets, strict=True))
    found, known = np.stack(outputs), masks != UNLABELLED
    by_classes = dice_gradients(list(found[..., :-2]), list(masks), list(maps[..., 2]))
    weights = maps[..., 3] * known * np.float32(_FLOW_WEIGHT / (np.sum(maps[..., 2] * known) + 1))
    return list(np.concatenate([by_classes, (found[..., -2:] - maps[..., :2]) * weights[..., None]], axis=-1))
