"""The labels of regions, from narrow to broad: background, the classes, groups of them, multiple (fig. 2)."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from labelfield.errors import InputError
from labelfield.runtime.records import stored_as

BACKGROUND, MULTIPLE = "background", "multiple"
Groups = Mapping[str, Sequence[str]]


@stored_as("hierarchy")
@dataclass(frozen=True)
class Hierarchy:
    """Label 0 is background, labels 1 to C are the classes, and a group comes after all its members."""

    names: tuple[str, ...]
    narrower: np.ndarray
    """(L, L) bool: whether the column's label is strictly below the row's."""
    class_count: int

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def covers(self) -> np.ndarray:
        """(L, C) bool: the classes that each label stands for."""
        return (self.narrower | np.eye(len(self), dtype=bool))[:, 1 : self.class_count + 1]

    def label_probabilities(self, by_class: np.ndarray) -> np.ndarray:
        """Extend one-against-rest probabilities (..., C) to all labels (..., L), as section 5 does.

        Background is 1 minus the highest. Multiple is twice the product of the two highest, at most 1;
        a group is the same among its own classes.
        """
        by_label = np.zeros((*by_class.shape[:-1], len(self)), np.float32)
        by_label[..., 0] = 1 - by_class.max(axis=-1)
        by_label[..., 1 : self.class_count + 1] = by_class
        for group in range(self.class_count + 1, len(self)):
            if self.covers[group].sum() > 1:
                highest = np.sort(by_class[..., self.covers[group]], axis=-1)[..., -2:]
                by_label[..., group] = np.minimum(2 * highest.prod(axis=-1), 1)
        return by_label

    def violations(self, labels: np.ndarray, parents: np.ndarray) -> int:
        """How many children in `labels` (..., N) are neither equal to their parent nor below it."""
        above = labels[..., parents]
        return int(np.sum((labels != above) & ~self.narrower[above, labels]))


def build_hierarchy(
    classes: Sequence[str], groups: Groups | str | os.PathLike[str] | None = None
) -> Hierarchy:
    """The hierarchy over `classes`. `groups` maps each group to its members, or is a TOML file that does."""
    for name in {BACKGROUND, MULTIPLE}.intersection(classes):
        raise InputError(
            f"a class of boxes cannot be called '{name}', which is one of the model's own labels"
        )
    origin = "hierarchy"
    if isinstance(groups, str | os.PathLike):
        origin, groups = str(groups), _read(Path(groups))
    groups = groups or {}

    names = (BACKGROUND, *classes, *_narrowest_first(groups, classes, origin), MULTIPLE)
    narrower = np.zeros((len(names), len(names)), bool)
    narrower[1:, 0] = narrower[-1, :-1] = True
    for label in range(len(classes) + 1, len(names) - 1):
        members = [names.index(member) for member in groups[names[label]]]
        narrower[label] = narrower[members].any(axis=0)
        narrower[label, members] = True
    return Hierarchy(names, narrower, len(classes))


def _read(path: Path) -> Groups:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f'{path}: cannot read lines such as animal = ["cat", "dog"]: {error}') from error


def _narrowest_first(groups: Groups, classes: Sequence[str], origin: str) -> list[str]:
    """Check that the groups form a tree over the classes, and order them."""
    placed: dict[str, str] = {}
    for group, members in groups.items():
        if group in (BACKGROUND, MULTIPLE, *classes):
            raise InputError(f"{origin}: the group '{group}' has the name of another label")
        if not isinstance(members, list | tuple) or len(members) < 2:
            raise InputError(f"{origin}: the group '{group}' must be a list of two or more names")
        for member in members:
            if member not in (*classes, *groups):
                raise InputError(f"{origin}: {member!r} is neither a group nor one of {', '.join(classes)}")
            if member in placed:
                raise InputError(f"{origin}: '{member}' is in both '{placed[member]}' and '{group}'")
            placed[member] = group
    try:
        return [name for name in TopologicalSorter(groups).static_order() if name in groups]
    except CycleError as error:
        raise InputError(f"{origin}: the group '{error.args[1][0]}' contains itself") from error
