"""A folder of numbered 2-D images as one stack, when the user says that it is one."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from labelfield.errors import InputError
from labelfield.images.layout import Layout
from labelfield.images.source import Stack


def numbered(files: Sequence[Path]) -> dict[int, Path]:
    """The files in order of number, if their names differ in just one number; else nothing."""
    pieces = [re.split(r"(\d+)", file.name) for file in files]
    if len(files) < 2 or len({tuple(name[::2]) for name in pieces}) > 1:
        return {}
    varying = [column for column in zip(*pieces, strict=True) if len(set(column)) > 1]
    by_number = dict(sorted(zip(map(int, varying[0]), files, strict=True)))
    return by_number if len(varying) == 1 and len(by_number) == len(files) else {}


def open_slice_folder(folder: Path, files: dict[int, Path], open_file: Callable[[Path], Stack]) -> Stack:
    """The volume whose slices are in the `numbered` files."""
    step = min(after - before for before, after in pairwise(files))
    for (before, file), (after, following) in pairwise(files.items()):
        if after - before != step:
            raise InputError(f"{folder}: slices are missing between {file.name} and {following.name}")
    stacks = [open_file(file) for file in files.values()]
    slices = [stack.slices[0] for stack in stacks]
    first = slices[0]
    for stack, image in zip(stacks, slices, strict=True):
        if stack.axes or (image.shape, image.dtype) != (first.shape, first.dtype):
            raise InputError(f"{stack.name}: it is not one slice of the size and type of {first.name}")
    layout = Layout("ZYXC", (len(slices), *first.shape))
    layout.check(folder)
    return layout.stack(str(folder), slices)
