"""Pair external models' scores, however the caller gave them, with their images."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from labelfield.annotations.dataset import Dataset
from labelfield.errors import InputError
from labelfield.images.names import stem_of
from labelfield.images.opening import is_zarr, open_stack
from labelfield.images.scores import ScoreFolder, open_stack_scores
from labelfield.images.source import ImageSource, Stack
from labelfield.runtime.tasks import map_tasks


def scores_for_stack(scores: Any, stack: Stack, class_count: int | None) -> list[Stack]:
    """The scores of each external model, from an array, a file or a folder, or a list of these."""
    if _is_folder(scores):
        if (path := stack.slices[0].path) is None:
            raise InputError(f"{scores}: a folder's scores are paired by name, so the images must be files")
        scores = ScoreFolder(scores).find(stem_of(path))
    if isinstance(scores, list | tuple):
        return [found for one in scores for found in scores_for_stack(one, stack, class_count)]
    return [] if scores is None else [open_stack_scores(scores, stack, class_count)]


def with_scores(dataset: Dataset, scores: Any, class_count: int | None) -> Dataset:
    """The dataset with `scores` in its samples: a folder, a list of folders, or an entry for each sample."""
    if scores is None:
        return dataset
    samples = dataset.samples
    entries = scores if isinstance(scores, list | tuple) or getattr(scores, "ndim", 0) == 4 else [scores]
    if all(isinstance(entry, str | os.PathLike) and not Path(entry).is_file() for entry in entries):
        folders = [ScoreFolder(entry) for entry in entries]
        entries = [[folder.find(sample.stem) for folder in folders] for sample in samples]
    if len(entries) != len(samples):
        raise InputError(f"there are {len(samples)} images, but scores for {len(entries)}")

    def opened(index: int) -> tuple[ImageSource, ...]:
        stacks = scores_for_stack(entries[index], open_stack(samples[index].image), class_count)
        return tuple(stack.frames[0] for stack in stacks)

    found = list(map_tasks(opened, range(len(samples))))
    if len(set(map(len, found))) > 1:
        raise InputError("every image needs scores from the same number of models")
    scored = (replace(sample, external_scores=own) for sample, own in zip(samples, found, strict=True))
    return replace(dataset, samples=tuple(scored))


def are_folders(scores: Any) -> bool:
    """Whether these scores serve any number of images: a folder, or one for each external model."""
    return all(map(_is_folder, scores if isinstance(scores, list | tuple) else [scores]))


def _is_folder(scores: Any) -> bool:
    return isinstance(scores, str | os.PathLike) and Path(scores).is_dir() and not is_zarr(Path(scores))
