"""The random crops that a network learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from labelfield.classes import UNLABELLED
from labelfield.features.augmentation import Change, Tone, Variation
from labelfield.features.bands import by_bands
from labelfield.learning.unet.training import Example
from labelfield.models.mixture.decoder.network import CROP_SIDE, PixelNetwork, context_cells, sample_context

_PLACE_STEP = 7
"""One labelled pixel of a class in this many may become the centre of a crop."""


class TrainingImage(NamedTuple):
    """A patch at the network's scale."""

    pixels: np.ndarray
    tokens: Sequence[np.ndarray]
    mask: np.ndarray
    is_copy: bool = False
    """Whether it has been augmented already."""


class Centres:
    """Draws labelled pixels: half the time from all of them, and otherwise evenly by class."""

    def __init__(self, masks: Sequence[np.ndarray]) -> None:
        by_class: dict[int, list[np.ndarray]] = {}
        for number, mask in enumerate(masks):
            for label in np.flatnonzero(np.bincount(mask.ravel())[:UNLABELLED]).tolist():
                places = np.unravel_index(np.flatnonzero(mask == label)[::_PLACE_STEP], mask.shape)
                by_class.setdefault(label, []).append(np.column_stack(np.broadcast_arrays(number, *places)))
        self._places = [np.concatenate(parts) for parts in by_class.values()]
        areas = np.array([len(places) for places in self._places])
        self._chances = (areas / areas.sum() + 1 / len(areas)) / 2

    def draw(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """The number of a mask, and a row and column in it."""
        places = self._places[rng.choice(len(self._places), p=self._chances)]
        place = places[rng.integers(len(places))]
        return int(place[0]), place[1:]


@dataclass(frozen=True)
class Cropper:
    network: PixelNetwork
    changes: tuple[Change, ...]
    side: int = CROP_SIDE
    log_zoom: float = 0.2
    """A crop's scale varies by up to this, either way."""
    token_dropout: float = 0.2
    """The share of the tokens' components that a crop lacks. Otherwise a few images are learned by heart."""

    def example(self, image: TrainingImage, centre: np.ndarray, rng: np.random.Generator) -> Example:
        """A crop that holds the pixel at `centre`, with its mask as the target."""
        variation = Variation.draw(self.changes, rng)
        steps = variation.orientation * np.exp(rng.uniform(-self.log_zoom, self.log_zoom))
        matrix = self.placed(steps, image.mask.shape, centre, rng)
        mask = self.warp(image.mask, matrix, cv2.INTER_NEAREST, UNLABELLED)
        return Example(*self.inputs(image, matrix, variation, rng), mask)

    def placed(
        self, steps: np.ndarray, shape: tuple[int, ...], centre: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(2, 3): from a crop's (x, y, 1) to the image's (x, y). It lies near `centre`, and mostly inside."""
        reach, sides = np.abs(np.linalg.det(steps)) ** 0.5 * self.side / 2, np.array(shape[::-1])
        margin = np.minimum(0.8 * reach, sides / 2)
        middle = (centre[::-1] + rng.uniform(-0.7, 0.7, 2) * reach).clip(margin, sides - margin)
        return np.column_stack([steps, middle - steps @ np.full(2, (self.side - 1) / 2)])

    def inputs(
        self, image: TrainingImage, matrix: np.ndarray, variation: Variation, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """A crop's standardised pixels and its context."""
        network = self.network
        pixels = variation.expose(self.warp(image.pixels, matrix), Tone(network.mean, network.spread), rng)
        cells = context_cells((self.side, self.side), network.members[0])[..., ::-1]
        places = (cells @ matrix[:, :2].T + matrix[:, 2])[..., ::-1]
        if (context := sample_context(image.tokens, (places + 0.5) / image.mask.shape)) is not None:
            context *= (rng.random(context.shape[2]) >= self.token_dropout) / np.float32(
                1 - self.token_dropout
            )
        return network.standardised(pixels), context

    def warp(
        self, values: np.ndarray, matrix: np.ndarray, method: int = cv2.INTER_LINEAR, fill: int | None = None
    ) -> np.ndarray:
        """The crop of a map. Beyond its edges it is `fill`, or else reflected."""
        border = cv2.BORDER_REFLECT if fill is None else cv2.BORDER_CONSTANT
        flags, shape = method | cv2.WARP_INVERSE_MAP, (self.side, self.side)
        crop = by_bands(
            lambda group: cv2.warpAffine(
                group, matrix, shape, flags=flags, borderMode=border, borderValue=(fill or 0,) * 4
            ),
            np.atleast_3d(values),
        )
        return crop.reshape(*shape, *values.shape[2:])


class CropSource:
    """Draws crops from some images. Any copies among them give half, however many they are."""

    def __init__(self, cropper: Cropper, images: Sequence[TrainingImage]) -> None:
        labelled = [image for image in images if np.any(image.mask != UNLABELLED)]
        groups = ([image for image in labelled if image.is_copy == is_copy] for is_copy in (False, True))
        self._groups = [(group, Centres([image.mask for image in group])) for group in groups if group]
        self._changing = cropper
        self._orienting = replace(
            cropper, changes=tuple(one for one in cropper.changes if one in ("mirror", "turn"))
        )

    def draw(self, rng: np.random.Generator) -> Example:
        images, centres = self._groups[rng.integers(len(self._groups))]
        number, centre = centres.draw(rng)
        # A copy shows another exposure already. Beside copies, half of the originals keep their own.
        is_plain = images[number].is_copy or rng.random() > 1 / len(self._groups)
        return (self._orienting if is_plain else self._changing).example(images[number], centre, rng)
