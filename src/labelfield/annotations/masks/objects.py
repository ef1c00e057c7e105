"""Masks with a number for each object: telling them from masks of classes, and reading them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from labelfield.annotations.dataset import MaskReader, Sample
from labelfield.annotations.masks.scan import MaskScan, read_keys
from labelfield.annotations.options import Options
from labelfield.classes import UNLABELLED
from labelfield.images.files import recent_blocks
from labelfield.images.source import ImageSource
from labelfield.images.tiles import Window

MAX_UNNAMED_CLASSES = 64
_FEW, _MANY = 3, 10
_MIN_OBJECT_PIXELS = 4
_PROBED_MASKS, _PROBE_MARGINS = 6, (32, 256, 256)
_CELLPOSE_ENDING = "_cp_masks"


class _Geometry(NamedTuple):
    """How the values of a mask lie in it."""

    are_single: np.ndarray
    """(N,) bool: whether each value other than 0 is one connected piece."""
    are_alike: bool
    """Whether the values are compact blobs of similar size."""
    has_ground: bool
    """Whether 0 is absent or reaches across the mask, rather than being one more patch."""


def judge_values(scans: Sequence[MaskScan]) -> Literal["classes", "objects", "doubtful"]:
    """What the values of some masks stand for.

    An object is one piece, and objects are numbered in turn, up to a count that differs between images.
    A class may be in many pieces, and an image may hold any few of the classes.
    """
    if all(scan.source.path and scan.source.path.stem.endswith(_CELLPOSE_ENDING) for scan in scans):
        return "objects"
    held = [keys for scan in scans if (keys := object_keys(scan))]
    counts = {len(keys) for keys in held}
    most = max(counts, default=0)
    # Tools write objects in 16 bits or more, to leave room for many.
    are_deep = all(scan.source.path and scan.source.dtype.itemsize > 1 for scan in scans)
    if most < (2 if are_deep and len(scans) == 1 else _FEW) or any(scan.is_rgb for scan in scans):
        return "classes"
    sizes = [scan.counts[key] for scan in scans for key in object_keys(scan)]
    zeros, covered = sum(scan.counts[0] for scan in scans), sum(sizes)
    in_turn = np.mean([len(keys) >= 0.75 * (keys[-1] - keys[0] + 1) for keys in held]) >= 0.9
    may_be_few = in_turn and 4 * zeros >= covered and (most > _FEW or len(counts) == _FEW or are_deep)
    if np.median(sizes) < _MIN_OBJECT_PIXELS or not (most > _MANY or may_be_few):
        return "classes"
    richest = sorted(scans, key=lambda scan: -len(scan.counts))[:_PROBED_MASKS]
    probes = [_probe(scan, keys) for scan in richest if (keys := object_keys(scan))]
    if np.concatenate([probe.are_single for probe in probes]).mean() < 0.8 or not probes[0].has_ground:
        return "classes"
    are_alike = np.mean([probe.are_alike for probe in probes]) >= 0.5
    if most > _MANY:
        counts_differ = in_turn and (len(counts) > 2 or len(counts) == len(held) == 2)
        return "objects" if counts_differ or are_alike or most > MAX_UNNAMED_CLASSES else "doubtful"
    if most > _FEW and (len(counts) > 2 or (are_alike and (are_deep or len(counts) > 1))):
        return "objects"
    is_telling = most > _FEW or len(counts) == _FEW or are_alike
    return "doubtful" if is_telling and (zeros > covered or are_deep) else "classes"


def object_keys(scan: MaskScan) -> list[int]:
    """The keys above 0 in order, less a last 255 or 65,535 that stands apart and so means unlabelled."""
    keys = sorted(key for key in scan.keys if key > 0)
    is_apart = keys and keys[-1] in (2**8 - 1, 2**16 - 1) and keys[-2:-1] != [keys[-1] - 1]
    return keys[:-1] if is_apart else keys


def numbered_sample(scan: MaskScan, stem: str, image: ImageSource, options: Options) -> Sample:
    """The sample of a numbered mask. Class 0 is the background, and class 1 is every object."""
    ignored = options.ignored
    keys = sorted(key for key in scan.keys if key > 0) if ignored.nothing else object_keys(scan)
    keys = [key for key in keys if key not in ignored.values]
    labels = dict.fromkeys(keys, 1)
    if options.undrawn != "unlabelled" and 0 not in ignored.values:
        labels[0] = 0
    numbers = keys if max(keys, default=0) < 2**31 else range(1, len(keys) + 1)
    objects = scan.reader(dict(zip(keys, numbers, strict=True)), np.int32(0))
    return replace(scan.sample(stem, image, labels), objects=objects)


def with_pieces(sample: Sample, background: int) -> Sample:
    """The sample of a class mask, with an object for each connected piece of each class but `background`."""
    assert sample.mask is not None
    return replace(sample, objects=partial(_read_pieces, sample.mask, background, object()))


def _read_pieces(mask: MaskReader, background: int, key: object, window: Window | None) -> np.ndarray:
    """The whole mask is numbered at once, and kept under `key`."""
    from skimage.measure import label

    def number() -> np.ndarray:
        classes = mask(None)
        return label(np.where(classes == UNLABELLED, background, classes), background).astype(np.int32)

    return recent_blocks.get(key, number)[window.slices if window else ...].copy()


def is_one_piece(scan: MaskScan, keys: list[int]) -> bool:
    """Whether the commonest of these keys is one connected piece."""
    return bool(_probe(scan, [max(keys, key=scan.counts.__getitem__)]).are_single.all())


def _probe(scan: MaskScan, wanted: list[int]) -> _Geometry:
    """Look at the `wanted` keys, which are in order, around the block with the most values."""
    from scipy.ndimage import find_objects
    from skimage.measure import label

    block, _ = max(scan.blocks, key=lambda block: len(block[1]))
    around = block.grown(_PROBE_MARGINS[-len(block.shape) :]).overlap(scan.source.bounds)
    keys = read_keys(scan.source, around)
    numbers = np.where(np.isin(keys, wanted), np.searchsorted(wanted, keys) + 1, 0)
    pieces = label(numbers)
    number_of_piece = np.zeros(pieces.max() + 1, np.int64)
    number_of_piece[pieces] = numbers
    piece_counts, sizes = np.bincount(number_of_piece)[1:], np.bincount(numbers.ravel())[1:]
    if not sizes.any():
        return _Geometry(np.zeros(1, bool), False, False)
    sides = np.array([[side.stop - side.start for side in box] for box in find_objects(numbers) if box])
    sizes, flat = sizes[sizes > 0], np.sort(sides, axis=1)[:, -2:]
    are_compact = np.median(sizes / sides.prod(axis=1)) > 0.4 and np.median(flat[:, 1] / flat[:, 0]) < 3
    small, large = np.quantile(sizes, [0.25, 0.75])
    ground, labelled = (find_objects(one.view(np.uint8)) for one in (keys == 0, (keys == 0) | (numbers > 0)))
    has_ground = not ground or 2 * keys[ground[0]].size > keys[labelled[0]].size
    return _Geometry(piece_counts[piece_counts > 0] == 1, bool(are_compact and large < 4 * small), has_ground)
