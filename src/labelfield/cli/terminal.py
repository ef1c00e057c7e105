"""Notices and progress bars on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from labelfield.errors import with_flags
from labelfield.runtime.progress import compilations, notices, watching


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A live progress bar replaces sys.stderr, so that lines appear above it.
        print(with_flags(record.getMessage()), file=sys.stderr)


class _Compilations(logging.Handler):
    """Says on the bar why a first run is slow."""

    def __init__(self, bar: _Bar) -> None:
        super().__init__(logging.DEBUG)
        self._bar, self._count = bar, 0

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        self._bar.remark(f"compiling for next time ({self._count})")


class _Bar:
    """One bar for the stage that reported last. It is gone when the stage ends, before any result prints."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        self._progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            "{task.fields[remark]}",
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task("", remark="")

    def __call__(self, stage: str, done: int, total: int) -> None:
        if done == 0:
            self._progress.reset(self._task)
        self._progress.update(self._task, description=stage, completed=done, total=total, remark="")
        if done < total:
            self._progress.start()
        else:
            self.close()

    def remark(self, text: str) -> None:
        self._progress.update(self._task, remark=text)

    def close(self) -> None:
        self._progress.stop()


@contextmanager
def reporting() -> Iterator[None]:
    """Show notices, and progress too if stderr is a terminal."""
    with ExitStack() as stack:
        stack.enter_context(_handling(notices, _Notices(logging.INFO)))
        # These libraries log failures that we then report ourselves, in one line.
        for logger in map(logging.getLogger, ("distributed.client", "tifffile")):
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        if sys.stderr.isatty():
            bar = stack.enter_context(closing(_Bar()))
            stack.enter_context(_handling(compilations, _Compilations(bar)))
            stack.enter_context(watching(bar))
        yield


@contextmanager
def _handling(logger: logging.Logger, handler: logging.Handler) -> Iterator[None]:
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(handler.level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
