"""Peers that classify each pixel from fixed features. Capping their training pixels makes them faster."""

import warnings
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.harness.method import Method
from benchmarks.harness.sets import UNLABELLED, DataSet, read

Features = Callable[[np.ndarray], np.ndarray]
"""From an image (H, W, bands) to a grid of features (rows, columns, D)."""

MAX_SAMPLES = 200_000
_PATCH, _LEAST_TOKENS, _TILE_TOKENS = 14, 500, 38


class PixelClassifier(Method):
    """`stride` is the pixels between features; None means that their grid spans the image exactly.

    A training pixel's weight is its class's count to the power of minus `balance`.
    """

    def __init__(
        self, data: DataSet, features: Features, stride: int | None, classifier: Any, balance: float = 0
    ) -> None:
        super().__init__(data)
        self.features, self.stride, self.untrained, self.balance = features, stride, classifier, balance

    def keep_features(self) -> None:
        self._describe = cache(self._describe)

    def train(self, labels: Path) -> None:
        rng, labelled = np.random.default_rng(0), self.data.labelled(labels)
        limit = MAX_SAMPLES // len(labelled) // (1 if self.stride == 1 else 4)
        rows, targets = [], []
        for image, mask in labelled:
            pixels = labelled_pixels(mask, limit, rng)
            rows.append(self._features_at(pixels, *self._describe(image)))
            targets.append(mask[tuple(pixels.T)])
        x, y = np.concatenate(rows), np.concatenate(targets)
        weights = np.bincount(y)[y] ** -float(self.balance)
        self.classifier = clone(self.untrained)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The recipe stops early.
            self.classifier.fit(x, y, sample_weight=weights / weights.mean() if self.balance else None)

    def probabilities(self, image: Path) -> np.ndarray:
        grid, (height, width) = self._describe(image)
        planes = class_planes(self.classifier, grid, len(self.data.classes)).astype(np.float32)
        if self.stride != 1:
            size = (grid.shape[1] * self.stride, len(grid) * self.stride) if self.stride else (width, height)
            planes = np.stack([Image.fromarray(plane).resize(size, Image.BILINEAR) for plane in planes])
        return planes[:, :height, :width]

    def _describe(self, image: Path) -> tuple[np.ndarray, tuple[int, ...]]:
        pixels = np.atleast_3d(read(image))
        return self.features(pixels), pixels.shape[:2]

    def _features_at(self, pixels: np.ndarray, grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Bilinear interpolation."""
        if self.stride == 1:
            return grid[tuple(pixels.T)]
        stride = self.stride or np.divide(shape, grid.shape[:2])
        at = ((pixels + 0.5) / stride - 0.5).clip(0, np.subtract(grid.shape[:2], 1))
        (top, left), (bottom, right) = np.floor(at).astype(int).T, np.ceil(at).astype(int).T
        down, across = (at % 1).astype(np.float32).T[..., None]
        above, below = (grid[y, left] * (1 - across) + grid[y, right] * across for y in (top, bottom))
        return above * (1 - down) + below * down


def forest(data: DataSet) -> Method:
    """scikit-image's trainable segmentation, in the manner of ilastik and Weka."""

    def filters(image: np.ndarray) -> np.ndarray:
        return multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1)

    return PixelClassifier(data, filters, 1, random_forest())


def vgg(data: DataSet) -> Method:
    """The default of Convpaint 1.2: VGG16's first convolution at three scales, and CatBoost."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    layer = weights["features.0.weight"], weights["features.0.bias"]

    def features(image: np.ndarray) -> np.ndarray:
        x = _imagenet_tensor(image)
        maps = [functional.conv2d(functional.avg_pool2d(x, scale), *layer, padding=1) for scale in (1, 2, 4)]
        stacked = torch.cat([functional.interpolate(one, x.shape[2:]) for one in maps], 1)
        return stacked[0].permute(1, 2, 0).numpy()

    return PixelClassifier(data, features, 1, _boosted_trees())


def dino(data: DataSet) -> Method:
    """The "dinov2" of Convpaint 1.2: the patch tokens of ViT-S/14, and CatBoost."""
    return PixelClassifier(data, _dinov2_tokens(), _PATCH, _boosted_trees())


def probe(data: DataSet) -> Method:
    """The usual linear probe on the same tokens."""
    return PixelClassifier(data, _dinov2_tokens(), _PATCH, _logistic_regression())


def tuned(data: DataSet) -> Method:
    """That probe as an expert sets it up: small images enlarged, large ones tiled, rare classes weighted."""
    tokens = _dinov2_tokens()

    def features(image: np.ndarray) -> np.ndarray:
        zoom = max(1, (_LEAST_TOKENS * _PATCH**2 / image[..., 0].size) ** 0.5)
        rows, columns = (round(side * zoom / _PATCH) for side in image.shape[:2])
        image = np.array(Image.fromarray(rgb(image)).resize((columns * _PATCH, rows * _PATCH), Image.BICUBIC))
        return np.vstack([np.hstack([tokens(image[y, x]) for x in _tiles(columns)]) for y in _tiles(rows)])

    return PixelClassifier(data, features, None, _logistic_regression(), balance=0.25)


def random_forest() -> RandomForestClassifier:
    return RandomForestClassifier(50, max_depth=12, max_samples=0.25, n_jobs=-1, random_state=0)


def labelled_pixels(mask: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The coordinates, a row each, of at most `limit` labelled pixels."""
    known = np.argwhere(mask != UNLABELLED)
    return rng.choice(known, min(limit, len(known)), replace=False)


def class_planes(classifier: Any, grid: np.ndarray, class_count: int) -> np.ndarray:
    """Probabilities (C, ...) from features (..., D). Classes that training never saw get 0."""
    found = classifier.predict_proba(grid.reshape(-1, grid.shape[-1]))
    planes = np.zeros((class_count, len(found)), found.dtype)
    planes[np.asarray(classifier.classes_, int)] = found.T
    return planes.reshape(-1, *grid.shape[:-1])


def rgb(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]])


def _tiles(tokens: int) -> list[slice]:
    cuts = np.linspace(0, tokens, -(-tokens // _TILE_TOKENS) + 1).astype(int) * _PATCH
    return [slice(*span) for span in pairwise(cuts)]


def _logistic_regression() -> LogisticRegression:
    return LogisticRegression(alpha=100, max_iter=60)


def _boosted_trees() -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": joblib.cpu_count()}
    return CatBoostClassifier(iterations=100, learning_rate=0.1, depth=5, **quiet)


def _imagenet_tensor(image: np.ndarray) -> Any:
    import torch

    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return torch.from_numpy((rgb(image) / np.float32(255) - mean) / deviation).permute(2, 0, 1)[None]


@cache
def _dinov2_tokens() -> Features:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-with-registers-small").eval()

    @torch.inference_mode()
    def tokens(image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        padding = (0, -width % _PATCH, 0, -height % _PATCH)
        x = torch.nn.functional.pad(_imagenet_tensor(image), padding, mode="reflect")
        patches = model(x).last_hidden_state[0, 1 + model.config.num_register_tokens :]
        return patches.reshape(x.shape[2] // _PATCH, x.shape[3] // _PATCH, -1).numpy()

    return tokens
