"""What reading a data set turned up: problems, decisions and things left out."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from labelfield.errors import InputError


class Diagnostics:
    """Collects problems so that all can be reported at once. Tasks on several threads may add to it."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._decisions: dict[str, None] = {}
        self._skipped: dict[str, list[str]] = defaultdict(list)

    def problem(self, where: object, cause: str) -> None:
        self.problems.append(f"{where}: {cause}")

    def decide(self, decision: str) -> None:
        self._decisions[decision] = None

    def skip(self, what: str, name: str) -> None:
        """Record that `name` was left out, as one of `what`, such as "images with no mask"."""
        self._skipped[what].append(name)

    @property
    def decisions(self) -> tuple[str, ...]:
        return tuple(self._decisions)

    @property
    def skipped(self) -> tuple[str, ...]:
        groups = self._skipped.items()
        return tuple(f"{what} ({len(names)}): {some(sorted(set(names)))}" for what, names in groups)

    @contextmanager
    def collecting(self, where: object) -> Iterator[None]:
        """Leave the block on a refusal or a file that cannot be opened, and record it."""
        try:
            yield
        except InputError as error:
            self.problems.extend(str(error).splitlines())
        except MemoryError:
            self.problem(where, "there is not enough memory to read it")
        except OSError as error:
            self.problem(error.filename or where, f"cannot read it: {error.strerror or error}")

    @contextmanager
    def reading(self, where: object) -> Iterator[None]:
        """As `collecting`, around a parser: a value that it rejects is a fault in the file `where`."""
        try:
            with self.collecting(where):
                yield
        except (ValueError, OverflowError, csv.Error) as error:
            self.problem(where, " ".join(str(error).split()))

    def stop_if_problems(self) -> None:
        if self.problems:
            raise InputError("\n".join(sorted(set(self.problems))))


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
