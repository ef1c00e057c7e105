"""Notices and progress bars on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from labelfield.runtime.progress import notices, watching


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A live progress bar replaces sys.stderr, so that lines appear above it.
        print(record.getMessage(), file=sys.stderr)


class _Bar:
    """One bar for the stage that reported last. It is gone when the stage ends, before any result prints."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._progress = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self._task = self._progress.add_task("")

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done == 0:
            self._progress.reset(self._task)
        self._progress.update(self._task, description=stage, completed=done, total=total)
        if done < total:
            self._progress.start()
        else:
            self.close()

    def close(self) -> None:
        self._progress.stop()


@contextmanager
def reporting() -> Iterator[None]:
    """Show notices, and progress too if stderr is a terminal."""
    with ExitStack() as stack:
        handler = _Notices()
        notices.addHandler(handler)
        stack.callback(notices.removeHandler, handler)
        stack.callback(notices.setLevel, notices.level)
        notices.setLevel(logging.INFO)
        if sys.stderr.isatty():
            bar = _Bar()
            stack.callback(bar.close)
            stack.enter_context(watching(bar))
        yield
