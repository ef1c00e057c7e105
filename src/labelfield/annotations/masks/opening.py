"""Open an image with its mask, whose axes and place must agree with the image's."""

import os
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from labelfield.annotations.diagnostics import Diagnostics
from labelfield.annotations.image_checks import check_whole, size_of, with_equal_bands
from labelfield.annotations.masks.scan import MaskScan, scan_mask
from labelfield.annotations.options import Options
from labelfield.errors import InputError, option
from labelfield.images.opening import ImageLike, open_stack
from labelfield.images.source import ImageSource, Stack
from labelfield.images.views import Converted, as_displayed
from labelfield.runtime.tasks import map_tasks


class MaskedImage(NamedTuple):
    stem: str
    image: ImageSource
    scan: MaskScan


def open_all_masked(
    given: Sequence[tuple[str, Any, Any]],
    options: Options,
    diagnostics: Diagnostics,
    stage: str | None = None,
) -> list[MaskedImage]:
    """`open_masked` for each stem, image and mask, with one number of bands in all the images."""
    found = map_tasks(lambda one: open_masked(*one, options, diagnostics), given, stage)
    return rows_with_equal_bands([row for rows in found for row in rows], diagnostics)


def rows_with_equal_bands(rows: list[MaskedImage], diagnostics: Diagnostics) -> list[MaskedImage]:
    images = with_equal_bands([row.image for row in rows], diagnostics)
    return [row._replace(image=image) for row, image in zip(rows, images, strict=True)]


def open_masked(
    stem: str, image: ImageLike, mask: ImageLike, options: Options, diagnostics: Diagnostics
) -> list[MaskedImage]:
    """One row for an image or a volume, or one for each frame of a series. No rows after a problem."""
    image_name, mask_name = (
        str(given) if isinstance(given, str | os.PathLike) else f"{kind} {stem}"
        for kind, given in (("image", image), ("mask", mask))
    )
    stack = None
    with diagnostics.reading(image_name):
        opened = open_stack(image, image_name, axes=options.axes, spacing=options.given_spacing)
        check_whole(opened.slices[-1])
        stack = opened
    if stack is None:
        return []
    with diagnostics.reading(mask_name):
        stack, masks = _fitting(stack, mask, mask_name, options)
        _check_place(stack, masks)
        for plane in masks.slices:
            if options.ignored.nothing:
                plane.nodata = plane.valid = None
            elif plane.nodata is not None:
                unless = option("ignore", "none")
                diagnostics.decide(f"unlabelled: the masks' nodata value, {plane.nodata:g} ({unless})")
        return scan_frames(stem, stack, masks)
    return []


def scan_frames(stem: str, images: Stack, masks: Stack) -> list[MaskedImage]:
    """The rows of two stacks that have the same slices."""
    frames = images.frames
    stems = [f"{stem}_{number}" for number in range(1, len(frames) + 1)] if frames[1:] else [stem]
    masks = masks._replace(axes=images.axes, shape=images.shape)
    has_channel_planes = "C" in masks.stored_axes[:-1] and masks.slices[0].bands == frames[0].bands > 1
    scans = map(_scan_channel_planes if has_channel_planes else scan_mask, masks.frames)
    return list(map(MaskedImage, stems, frames, scans, strict=True))


def have_same_slices(one: Stack, other: Stack) -> bool:
    return (len(one.slices), one.slices[0].grid) == (len(other.slices), other.slices[0].grid)


def readings(image: ImageLike, name: str, axes: list[str | None], **how: Any) -> Iterator[Stack]:
    """The stack under each of these `axes` that it can have. Raises InputError if it can have none."""
    errors, choices = [], dict.fromkeys(axes)
    for letters in choices:
        try:
            yield open_stack(image, name, axes=letters, **how)
        except InputError as error:
            errors.append(error)
    if len(errors) == len(choices):
        raise errors[0]


def _fitting(images: Stack, mask: ImageLike, name: str, options: Options) -> tuple[Stack, Stack]:
    """A mask often lacks the metadata of its image, and then has the image's axes, with or without bands."""
    stored = images.stored_axes.replace("S", "C")
    likely = [stored.replace("C", ""), images.axes + "YX"]
    likely += [stored, images.axes + "CYX"] if "C" in images.stored_axes else []
    axes: list[str | None] = [letters for letters in likely if len(letters) > 2]
    axes.insert(1 if options.axes and images.axes else 0, None)
    turned = images._replace(slices=tuple(map(as_displayed, images.slices)))
    found = []
    for masks in readings(mask, name, axes, raw=True):
        if fitting := next((stack for stack in (images, turned) if have_same_slices(stack, masks)), None):
            return fitting, masks
        found.append(masks)
    size, wanted = (size_of(stack.shape + stack.slices[0].grid) for stack in (found[0], images))
    advice = f"; if its slices are channels, say so with {option('axes')}" * (images.shape != found[0].shape)
    if found[0].slices[0].grid == images.slices[0].grid[::-1] and not (images.axes or found[0].axes):
        advice = "; was the image turned by its EXIF orientation, and not the mask?"
    raise InputError(f"{name}: the mask is {size}, but {images.name} is {wanted}{advice}")


def _check_place(images: Stack, masks: Stack) -> None:
    """Refuse a mask whose own coordinates put a corner of it over half a pixel from the image's."""
    first = images.slices[0]
    ours, theirs = first.georeference, masks.slices[0].georeference
    if ours and theirs and ours.affine and theirs.affine:
        to_image = np.reshape(~ours.affine, (3, 3)) @ np.reshape(theirs.affine, (3, 3))
    elif images.container == masks.container == "nifti":
        own = masks.header.get_best_affine()
        is_placed = masks.header["sform_code"] or masks.header["qform_code"]
        if not is_placed or np.array_equal(own, np.eye(4)):  # What scripts write for want of the image's.
            return
        to_image = np.linalg.pinv(images.header.get_best_affine()) @ own
    else:
        return
    sides = (*first.grid[::-1], images.depth)[: len(to_image) - 1]
    corners = np.vstack([np.diag([*sides, 0])[:-1], np.ones(len(to_image))])
    if np.abs(to_image @ corners - corners).max() > 0.5:
        raise InputError(f"{masks.name}: it lies on another grid than {images.name}; resample it to match")


def _scan_channel_planes(mask: ImageSource) -> MaskScan:
    """napari gives a layer of labels a plane for each channel of the image, and any may be painted."""
    scan = scan_mask(Converted(mask, _merge_planes))
    if sum(key != 0 for key in scan.keys) == 1:
        planes = [Converted(mask, itemgetter(np.s_[..., band : band + 1])) for band in range(mask.bands)]
        if sum(any(scan_mask(plane).keys) for plane in planes) > 1:
            raise ValueError("it seems to have a band for each class; save one band of class numbers")
    return scan


def _merge_planes(planes: np.ndarray) -> np.ndarray:
    merged = planes.max(axis=-1, keepdims=True)
    if ((planes != 0) & (planes != merged)).any():
        raise ValueError("its bands give one pixel different labels")
    return merged
