"""Noisy pictures of discs and a thin line, whose true masks are known; and stand-ins for networks."""

import numpy as np
import onnx.parser
from labelled_files import write
from scipy.ndimage import gaussian_filter

NAMES = ("ground", "disc", "line")
_COLOURS = np.array([(100, 110, 100), (150, 100, 90), (60, 70, 160)])


def scene(seed, shape=(64, 80), noise=12):
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    mask = np.zeros(shape, np.uint8)
    for row, column in rng.random((3, 2)) * shape:
        mask[np.hypot(y - row, x - column) < min(shape) / 5] = 1
    mask[np.abs(y - shape[0] * rng.uniform(0.2, 0.5) - x / 4) < 1.2] = 2
    return (_COLOURS[mask] + rng.normal(0, noise, (*shape, 3))).clip(0, 255).astype(np.uint8), mask


def scenes(seeds, **options):
    """A list of images and a list of masks."""
    return map(list, zip(*(scene(seed, **options) for seed in seeds), strict=True))


def rough_scores(mask, seed=0):
    """What a coarse network might say: classes x height x width, blurred and blotchy."""
    blotches = gaussian_filter(np.random.default_rng(seed).normal(0, 7, (3, *mask.shape)), (0, 1.5, 1.5))
    odds = np.exp(4 * gaussian_filter(np.eye(3)[:, mask], (0, 1, 1)) + blotches)
    return (odds / odds.sum(axis=0)).astype(np.float32)


def own_backbone(path, operation="AveragePool <kernel_shape = [4, 4], strides = [4, 4]>"):
    text = f"""<ir_version: 9, opset_import: ["" : 17]>
        own (float[1, 3, H, W] image) => (float[1, 3, h, w] features) {{ features = {operation} (image) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def write_scenes(root, train=range(4), test=(10, 11)):
    files = {"classes.txt": "\n".join(NAMES)}
    for split, seeds in (("train", train), ("test", test)):
        for seed in seeds:
            files[f"{split}/images/{seed}.png"], files[f"{split}/masks/{seed}.png"] = scene(seed)
    return write(root, files)


def write_scores(folder, seeds):
    folder.mkdir()
    for seed in seeds:
        np.save(folder / f"{seed}.npy", rough_scores(scene(seed)[1], seed))
