"""An output folder that knows which of its files are our own, and which image each one describes.

Each run writes its files in a hidden staging folder of its own. Then, holding the folder's lock, it adds
their digests to a journal and moves them into place. Whenever a run stops, and however many run at once,
each file in the folder is whole, is known if it is ours, and is described by the class list beside it.
A file's "place" is its path from the folder, such as overlays/a.png.
"""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from labelfield.errors import InputError
from labelfield.images.names import suffix_of
from labelfield.outputs.digests import digest, digest_of
from labelfield.outputs.rasters import RASTER_SUFFIXES
from labelfield.outputs.request import CLASS_LIST, VALUE_LIST
from labelfield.runtime.files import writing

JOURNAL, CHECKPOINT = ".labelfield.jsonl", "checkpoint.npz"
_LOCK, _STAGING = ".labelfield.lock", ".partial-"
_LISTS = (CLASS_LIST, VALUE_LIST)
_ELSEWHERE = "choose another output folder"


class Entry(NamedTuple):
    """Some files that were made together."""

    key: str
    """What `finished` finds it by: a digest of the model, the options and the image's path."""
    files: dict[str, str]
    """The digest of each, by its place in the folder."""
    facts: dict[str, Any]
    """What was measured along the way."""
    image: str | None = None
    """The absolute path of the image that they describe, if it is a single one."""
    content: str | None = None
    """A digest of all the files that the image and its scores were read from."""


class ClassList(NamedTuple):
    place: str
    text: str


class Staging:
    """Files on their way to an output folder. Any process that sees the folder can write them.

    `places` tells where each kind of file will end up.
    """

    def __init__(self, folder: Path, places: Mapping[str, str]) -> None:
        self._folder, self._places = folder, places
        for place in places.values():
            with writing(folder.parent / place):
                (folder / place).parent.mkdir(exist_ok=True)

    def __contains__(self, kind: str) -> bool:
        return kind in self._places

    def path(self, kind: str) -> Path:
        return self._folder / self._places[kind]

    @contextmanager
    def writing(self, kind: str) -> Iterator[Path]:
        """Yield where to write a file. An error names the place that it was meant for."""
        with writing(self._folder.parent / self._places[kind]):
            yield self.path(kind)

    def digests(self) -> dict[str, str]:
        return {place: digest(self._folder / place) for place in self._places.values()}


class OutputFolder:
    """The folder at `path`, as one run sees it. `class_list` describes that run's results."""

    def __init__(self, path: Path, class_list: ClassList) -> None:
        self.path, self._class_list = path, class_list
        self._inputs: set[Path] = set()
        self.staging = path.absolute() / (_STAGING + secrets.token_hex(6))
        self._by_key: dict[str, Entry] = {}
        self._by_place: dict[str, dict[str, Entry]] = {}
        """For each place, the entry of each version that was written there, by its digest."""
        self._latest: dict[str, str] = {}
        """For each place, the digest of the version that was written last."""
        self._journal_read = 0
        self._read_journal()

    def finished(self, key: str) -> Entry | None:
        """The latest entry with this key, if all its files are still as they were written."""
        entry = self._by_key.get(key)
        is_intact = entry and all(self._digest(place) == known for place, known in entry.files.items())
        return entry if is_intact else None

    def obstacle(self, place: str, image: str | None = None, content: str | None = None) -> str | None:
        """Why the file at `place` must not be replaced by a result for this image, if it must not."""
        path = self.path / place
        if _is_hidden(place) or not os.path.lexists(path):
            return None
        if path.resolve() in self._inputs:
            return f"{path}: this input would be overwritten; {_ELSEWHERE}"
        if (earlier := self._writer_of(place)) is None:
            is_ours = place in self._by_place
            history = "was edited after labelfield wrote it" if is_ours else "is not labelfield's output"
        elif earlier.image not in (None, image) and earlier.content != content:
            history = f"is the result for another image, {earlier.image}"
        else:
            return None
        return f"{path}: it {history}, and would be overwritten; move it or {_ELSEWHERE}"

    def of_other_classes(self, replaced: Collection[str]) -> list[str]:
        """The places of the files that this run's class list would misdescribe, and of their own list.

        Raises `InputError` unless the run may replace them all, given that it writes to `replaced`.
        """
        lists = [place for place in _LISTS if self._lists_other_classes(place)]
        for obstacle in filter(None, map(self.obstacle, lists)):
            raise InputError(obstacle)
        recorded = self._by_key.get(CLASS_LIST)
        is_listed = (self.path / self._class_list.place).exists()
        if not lists and (is_listed or recorded is None or recorded.content == digest_of(self._class_list)):
            return []
        ours = (place for place in self._by_place if place not in _LISTS and not _is_hidden(place))
        results = [place for place in ours if (self.path / place).exists()]
        for place in results:
            if place not in replaced:
                raise InputError(
                    f"{self.path}: it holds results of other classes or values that this run does not "
                    f"replace, such as {place}; {_ELSEWHERE}"
                )
        return [*results, *lists]

    @contextmanager
    def writing(self, resume: bool = False) -> Iterator[None]:
        """Make the run's staging folder for the length of the block, and clear those of stopped runs.

        An interrupted run leaves its staging folder only if a folder in that holds a `CHECKPOINT`. With
        `resume`, such folders are taken over.
        """
        is_finished = False
        try:
            with ExitStack() as stack:
                try:
                    self.path.mkdir(parents=True, exist_ok=True)
                    with FileLock(self.path / _LOCK):
                        self.staging.mkdir()
                        # The system lets go of a lock when its process dies, which tells that a run is over.
                        stack.enter_context(FileLock(self.staging / _LOCK))
                        self._clear_stopped(resume)
                except OSError as error:
                    raise InputError(f"{self.path}: cannot write there: {error.strerror}") from error
                yield
                is_finished = True
        finally:
            if is_finished or not _checkpointed(self.staging):
                shutil.rmtree(self.staging, ignore_errors=True)

    def commit(
        self, entries: Sequence[Entry], later: Collection[str] = (), describing: Iterable[Entry] = ()
    ) -> None:
        """Move staged files into place, or raise `InputError` and move none.

        The run will write to the places `later` too. Tables must find the results that they are `describing`.
        """
        with writing(self.path / JOURNAL), FileLock(self.path / _LOCK):
            self._read_journal()
            for place, known in (file for entry in describing for file in entry.files.items()):
                if self._latest[place] != known != self._digest(place):
                    raise InputError(
                        f"{self.path / place}: another run has replaced it, so this run's tables "
                        f"would misdescribe it; {_ELSEWHERE}"
                    )
            for entry in entries:
                for place in entry.files:
                    if obstacle := self.obstacle(place, entry.image, entry.content):
                        raise InputError(obstacle)
            renamed = [place for entry in entries for place in self._renamed(entry)]
            replaced = {*later, *renamed, *(place for entry in entries for place in entry.files)}
            for place in {*renamed, *self.of_other_classes(replaced)}:
                with writing(self.path / place):
                    _remove(self.path / place)
            if not (self.path / self._class_list.place).exists():
                entries = [self._staged_class_list(), *entries]
            with (self.path / JOURNAL).open("a", encoding="utf-8") as journal:
                journal.writelines("\n" + json.dumps(entry) for entry in entries)
            for place in (place for entry in entries for place in entry.files):
                with writing(self.path / place):
                    (self.path / place).parent.mkdir(exist_ok=True)
                    if (self.path / place).is_dir():
                        shutil.rmtree(self.path / place)
                    (self.staging / place).replace(self.path / place)

    def holds(self, place: str) -> bool:
        """Whether the file at `place` is one of ours, as it was written."""
        return self._writer_of(place) is not None

    def has_result(self, path: Path) -> bool:
        """Whether a run wrote a file at `path` for an image. It may have been corrected since."""
        return path.name in self._by_place and path.parent.resolve() == self.path.resolve()

    def protect(self, paths: Iterable[Path]) -> None:
        """Never replace these files, such as the run's inputs, even if an earlier run wrote them."""
        self._inputs |= {path.resolve() for path in paths}

    def _digest(self, place: str) -> str:
        return digest(self.path / place) if (self.path / place).exists() else ""

    def _writer_of(self, place: str) -> Entry | None:
        return self._by_place[place].get(self._digest(place)) if place in self._by_place else None

    def _read_journal(self) -> None:
        """Read what has been added since the last time, by any run."""
        with suppress(FileNotFoundError, NotADirectoryError), (self.path / JOURNAL).open("rb") as journal:
            journal.seek(self._journal_read)
            for line in journal:
                with suppress(ValueError, TypeError):  # A killed run may leave half a line.
                    entry = Entry(*json.loads(line))
                    self._journal_read, self._by_key[entry.key] = journal.tell(), entry
                    for place, known in entry.files.items():
                        self._by_place.setdefault(place, {})[known] = entry
                    self._latest |= entry.files

    def _lists_other_classes(self, place: str) -> bool:
        path, (own_place, text) = self.path / place, self._class_list
        return path.exists() and (
            place != own_place or path.read_text("utf-8-sig", "replace").splitlines() != text.splitlines()
        )

    def _staged_class_list(self) -> Entry:
        place, text = self._class_list
        staging = Staging(self.staging, {place: place})
        with staging.writing(place) as path:
            path.write_bytes(text.encode("utf-8-sig" if place == VALUE_LIST else "utf-8"))
        return Entry(CLASS_LIST, staging.digests(), {}, content=digest_of(self._class_list))

    def _clear_stopped(self, resume: bool) -> None:
        for staging in filter(Path.is_dir, self.path.absolute().glob(_STAGING + "[0-9a-f]" * 12)):
            if staging != self.staging and not _is_running(staging):
                with suppress(OSError):
                    for scratch in _checkpointed(staging) if resume else ():
                        scratch.rename(self.staging / scratch.name)
                shutil.rmtree(staging, ignore_errors=True)

    def _renamed(self, entry: Entry) -> Iterator[str]:
        """The places of the image's earlier rasters that the entry replaces under another suffix."""
        for place in entry.files:
            if (suffix := suffix_of(Path(place))) in RASTER_SUFFIXES:
                for other in (place.removesuffix(suffix) + own for own in RASTER_SUFFIXES if own != suffix):
                    if self.holds(other) and not self.obstacle(other, entry.image, entry.content):
                        yield other


def _is_running(staging: Path) -> bool:
    try:
        with FileLock(staging / _LOCK, timeout=0):
            return False
    except OSError:  # Which includes the timeout.
        return True


def _checkpointed(staging: Path) -> list[Path]:
    return [checkpoint.parent for checkpoint in staging.glob(f"*/{CHECKPOINT}")]


def _is_hidden(place: str) -> bool:
    """Whether this is an image's part of a file that covers all the images."""
    return place.startswith(".") and "/" in place


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
