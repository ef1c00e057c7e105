"""The classes that a data set or a model tells apart."""

from dataclasses import dataclass

from labelfield.runtime.records import stored_as

UNLABELLED = 255
"""The mask value of a pixel whose class is not known."""


@stored_as("classes")
@dataclass(frozen=True)
class Classes:
    """Class names by index, with the colours and mask values that the user's files gave them, if any."""

    names: tuple[str, ...]
    colours: tuple[tuple[int, int, int], ...] | None = None
    values: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return len(self.names)
