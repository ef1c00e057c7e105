"""A fine-tuned U-Net, as a user with time or a GPU would train one.

It is the usual recipe of segmentation_models.pytorch: an ImageNet ResNet-18 under a U-Net decoder,
cross-entropy plus Dice, AdamW on a one-cycle schedule, and crops with mirror images, zoom and exposure
jitter. Half the crops are centred on a class drawn evenly, as in nnU-Net, whose own training is far larger
and longer. Small images are enlarged. It computes in bfloat16 where the processor is faster at that.
"""

import shutil
import time
import timeit
from copy import deepcopy
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import rasterio
import torch
from huggingface_hub import hf_hub_download
from rasterio.windows import Window, subdivide
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.harness.method import Method
from benchmarks.harness.sets import UNLABELLED, DataSet, read

STEPS, BATCH, CROP, LEAST_SIDE = 800, 6, 160, 200
TILE, MARGIN = 512, 32
"""Of a mosaic: the side of what is kept of each tile, and the context around that."""


class FineTunedUNet(Method):
    def __init__(self, data: DataSet, steps: int = STEPS) -> None:
        super().__init__(data)
        torch.manual_seed(0)
        bands = _read_floats(data.images("train")[0]).shape[2]
        self.untrained = _UNet(bands, len(data.classes)).to(memory_format=torch.channels_last)
        self.steps, self.in_bfloat16 = steps, _is_bfloat16_faster()
        torch.optim.AdamW(self.untrained.parameters())  # The first imports much of PyTorch.

    def train(self, labels: Path) -> None:
        rng, self.network = np.random.default_rng(0), deepcopy(self.untrained)
        pairs = [(_read_floats(image), mask) for image, mask in self.data.labelled(labels)]
        self.mean = np.mean([image.mean(axis=(0, 1)) for image, _ in pairs], axis=0)
        self.spread = np.mean([image.std(axis=(0, 1)) for image, _ in pairs], axis=0)
        self.zoom = max(1, LEAST_SIDE / np.median([mask.size for _, mask in pairs]) ** 0.5)
        examples = [
            (self._standardised(image), torch.from_numpy(mask).float()[None], _places_by_class(mask))
            for image, mask in pairs
            if (mask != UNLABELLED).any()
        ]
        optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=0.01, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=self.steps, pct_start=0.1)
        for _ in range(self.steps):
            crops = [_crop(*examples[i], self.zoom, rng) for i in rng.integers(len(examples), size=BATCH)]
            pixels, targets = map(torch.cat, zip(*crops, strict=True))
            optimiser.zero_grad()
            _loss(self._logits(pixels), targets).backward()
            optimiser.step()
            schedule.step()
        self.network.eval()

    def probabilities(self, image: Path) -> np.ndarray:
        return self._scores(_read_floats(image)).softmax(0).numpy()

    def label(self, images: list[Path]) -> list[np.ndarray]:
        return [self._labels(_read_floats(image)) for image in images]

    def label_mosaic(self, mosaic: Path, output: Path) -> float:
        shutil.copy(self.data.folder / "classes.txt", output)
        layout = {"count": 1, "dtype": "uint8", "blockxsize": 256, "blockysize": 256}
        with (
            rasterio.open(mosaic) as source,
            rasterio.open(output / mosaic.name, "w", **source.profile | layout) as labels,
        ):
            whole = Window(0, 0, source.width, source.height)
            for core in subdivide(whole, TILE, TILE):
                corner = core.col_off - MARGIN, core.row_off - MARGIN
                seen = Window(*corner, TILE + 2 * MARGIN, TILE + 2 * MARGIN).intersection(whole)
                found = self._labels(np.moveaxis(source.read(window=seen, out_dtype="float32"), 0, -1))
                kept = found[core.row_off - seen.row_off :, core.col_off - seen.col_off :]
                labels.write(kept[: core.height, : core.width], 1, window=core)
        return np.nan

    def _labels(self, image: np.ndarray) -> np.ndarray:
        return self._scores(image).permute(1, 2, 0).argmax(2).byte().numpy()

    @torch.inference_mode()
    def _scores(self, image: np.ndarray) -> Tensor:
        pixels = self._standardised(image)[None]
        if self.zoom == 1:
            return self._logits(pixels)[0]
        logits = self._logits(functional.interpolate(pixels, scale_factor=self.zoom, mode="bilinear"))
        return functional.interpolate(logits, pixels.shape[2:], mode="bilinear")[0]

    def _standardised(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy((image - self.mean) / self.spread).float().permute(2, 0, 1)

    def _logits(self, pixels: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, self.in_bfloat16):
            return self.network(pixels.contiguous(memory_format=torch.channels_last)).float()


def _is_bfloat16_faster() -> bool:
    """It is many times slower on a processor that has no instructions for it."""

    def seconds(dtype: torch.dtype) -> float:
        pixels = torch.ones(BATCH, 64, 40, 40, dtype=dtype).contiguous(memory_format=torch.channels_last)
        convolve = partial(functional.conv2d, pixels, torch.ones(64, 64, 3, 3, dtype=dtype))
        return min(timeit.repeat(convolve, timer=time.process_time, number=1, repeat=5))

    return seconds(torch.bfloat16) < seconds(torch.float32)


class _Block(nn.Module):
    """A residual block, with the attribute names of the pretrained weights."""

    def __init__(self, given: int, width: int) -> None:
        super().__init__()
        stride = width // given
        self.conv1, self.bn1 = _normalised_convolution(given, width, 3, stride)
        self.conv2, self.bn2 = _normalised_convolution(width, width, 3)
        self.downsample = nn.Sequential(
            *_normalised_convolution(given, width, 1, stride) if stride > 1 else ()
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class _UNet(nn.Module):
    def __init__(self, bands: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _normalised_convolution(bands, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(given, width), _Block(width, width))
            for given, width in pairwise((64, 64, 128, 256, 512))
        )
        self.load_state_dict(_resnet18_weights(bands))
        widths, skipped = pairwise((512, 128, 64, 48, 32, 16)), (256, 128, 64, 64, bands)
        self.up = nn.ModuleList(
            nn.Sequential(
                *_normalised_convolution(given + skip, width, 3),
                nn.ReLU(),
                *_normalised_convolution(width, width, 3),
                nn.ReLU(),
            )
            for (given, width), skip in zip(widths, skipped, strict=True)
        )
        self.head = nn.Conv2d(16, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x, self.bn1(self.conv1(x)).relu()]
        x = functional.max_pool2d(skips[-1], 3, 2, 1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            skips.append(x := layer(x))
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            x = up(torch.cat([functional.interpolate(x, skip.shape[2:]), skip.to(x.dtype)], 1))
        return self.head(x)


def _normalised_convolution(given: int, width: int, side: int, stride: int = 1) -> tuple[nn.Module, ...]:
    return nn.Conv2d(given, width, side, stride, side // 2, bias=False), nn.BatchNorm2d(width)


def _resnet18_weights(bands: int) -> dict[str, Tensor]:
    """Without the classifier, and with the first layer spread over any number of bands."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    first = weights["conv1.weight"]
    first = first.sum(1, keepdim=True) if bands == 1 else first[:, np.arange(bands) % 3] * 3 / bands
    encoder = {name: value for name, value in weights.items() if not name.startswith("fc.")}
    return encoder | {"conv1.weight": first}


def _read_floats(image: Path) -> np.ndarray:
    return np.atleast_3d(read(image)).astype(np.float32)


def _places_by_class(mask: np.ndarray) -> list[np.ndarray]:
    return [np.argwhere(mask == label)[::7] for label in np.setdiff1d(mask, [UNLABELLED])]


def _crop(
    image: Tensor, mask: Tensor, places: list[np.ndarray], zoom: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A random crop of an image (bands, H, W) and of its mask (1, H, W)."""
    sizes, shape = np.array(list(map(len, places))), np.array(image.shape[1:])
    evenly = rng.random() < 0.5
    within = places[rng.integers(len(places)) if evenly else rng.choice(len(places), p=sizes / sizes.sum())]
    reach = CROP / zoom * rng.uniform(0.8, 1.25) / shape
    centre = (within[rng.integers(len(within))] + 0.5) / shape * 2 - 1 + rng.uniform(-0.7, 0.7, 2) * reach
    y, x = centre.clip(*np.sort([reach - 1, 1 - reach], axis=0))
    matrix = torch.tensor([[[reach[1] * rng.choice([-1, 1]), 0, x], [0, reach[0], y]]], dtype=torch.float32)
    grid = functional.affine_grid(matrix, (1, 1, CROP, CROP), align_corners=False)
    pixels = functional.grid_sample(image[None], grid, "bilinear", "reflection", align_corners=False)
    labels = functional.grid_sample(mask[None], grid, "nearest", "reflection", align_corners=False)
    return pixels * float(rng.uniform(0.85, 1.15)) + float(rng.normal(0, 0.15)), labels[0].long()


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    known = (labels != UNLABELLED)[:, None]
    found = logits.softmax(1) * known
    truth = torch.zeros_like(logits).scatter_(1, labels[:, None] * known, 1) * known
    dice = (2 * (found * truth).sum((0, 2, 3)) + 1) / ((found + truth).sum((0, 2, 3)) + 1)
    entropy = functional.cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="sum")
    return entropy / known.sum().clamp(min=1) + 1 - dice.mean()
