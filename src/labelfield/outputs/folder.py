"""An output folder that knows which of its files are our own, and so may be replaced or counted as done.

Files are written in a hidden staging folder. Their digests are added to a journal, and only then are they
moved into place. Whenever a run stops, each file in the folder is whole, and is known if it is ours.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from labelfield.errors import InputError

JOURNAL = ".labelfield.jsonl"


class Entry(NamedTuple):
    """Some files that were made together."""

    recipe: str
    """A digest of all that they were made from."""
    files: dict[str, str]
    """The digest of each, by its place in the folder."""
    facts: dict[str, Any]
    """What was measured along the way."""


class Staging:
    """Files on their way to an output folder. Any process that sees the folder can write them."""

    def __init__(self, folder: Path, recipe: str) -> None:
        self._folder, self._recipe = folder, recipe
        self._places: list[str] = []

    def file(self, place: str) -> Path:
        """Where to write the file that will end up at `place`."""
        self._places.append(place)
        return self.scratch(place)

    def scratch(self, name: str) -> Path:
        return _staged(self._folder, name)

    def entry(self, **facts: Any) -> Entry:
        return Entry(self._recipe, {place: digest(self.scratch(place)) for place in self._places}, facts)


class OutputFolder:
    """`protected` files, such as a run's inputs, are not replaced even if an earlier run wrote them."""

    def __init__(self, path: Path, run: str, protected: Iterable[Path]) -> None:
        self.path, self._protected = path, list(protected)
        # The same command gets the same staging folder, and so clears what it left if it was killed.
        self.staging = path.absolute() / f".partial-{run[:12]}"
        self._entries: dict[str, Entry] = {}
        self._digests: dict[str, set[str]] = {}
        with suppress(FileNotFoundError, NotADirectoryError), (path / JOURNAL).open("rb") as journal:
            for line in journal:
                with suppress(ValueError, TypeError):  # A killed run may leave half a line.
                    self._remember(Entry(*json.loads(line)))

    @property
    def places(self) -> list[str]:
        """Where earlier runs wrote files."""
        return list(self._digests)

    def finished(self, recipe: str) -> Entry | None:
        """The entry for a recipe, if all its files are still as they were written."""
        entry = self._entries.get(recipe)
        if entry is None or not all((self.path / place).is_file() for place in entry.files):
            return None
        return (
            entry if all(digest(self.path / place) == known for place, known in entry.files.items()) else None
        )

    def obstacle(self, place: str) -> str | None:
        """Why the file at `place` must not be replaced, if it must not."""
        path = self.path / place
        if not path.exists():
            return None
        if path.resolve() in self._inputs:
            return f"{path}: this input would be overwritten; choose another output folder"
        if place in self._digests and path.is_file() and digest(path) in self._digests[place]:
            return None
        history = (
            "was edited after labelfield wrote it" if place in self._digests else "is not labelfield's output"
        )
        return f"{path}: it {history}, and would be overwritten; move it or choose another output folder"

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self.staging.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there: {error.strerror}") from error
        try:
            yield
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)

    def commit(self, entry: Entry) -> None:
        """Move an entry's files from staging into place."""
        for place in entry.files:
            if obstacle := self.obstacle(place):
                raise InputError(obstacle)
        with (self.path / JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write("\n" + json.dumps(entry))
        self._remember(entry)
        for place in entry.files:
            (self.path / place).parent.mkdir(exist_ok=True)
            _staged(self.staging, place).replace(self.path / place)

    @cached_property
    def _inputs(self) -> set[Path]:
        return {path.resolve() for path in self._protected}

    def _remember(self, entry: Entry) -> None:
        self._entries[entry.recipe] = entry
        for place, known in entry.files.items():
            self._digests.setdefault(place, set()).add(known)


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def digest_of(*facts: object) -> str:
    """A digest of values whose `repr` tells them apart."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def _staged(staging: Path, place: str) -> Path:
    return staging / (digest_of(place) + Path(place).suffix)
