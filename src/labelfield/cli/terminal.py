"""Notices and progress bars on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from labelfield.errors import with_flags
from labelfield.runtime.progress import compilations, notices, watching

_QUICK_KERNELS = 4


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A live progress bar replaces sys.stderr, so that lines appear above it.
        print(with_flags(record.getMessage()), file=sys.stderr)


class _Compilations(logging.Handler):
    """Says once why the run is slow, if it compiles enough to be, and counts the kernels on the bar."""

    def __init__(self, bar: _Bar | None) -> None:
        super().__init__()
        self._bar, self._count = bar, 0

    def emit(self, record: logging.LogRecord) -> None:
        if self._count == _QUICK_KERNELS:
            notices.info("Compiling code that has not run on this computer before; it is kept for next time")
        self._count += 1
        if self._bar:
            self._bar.remark(f"compiling kernel {self._count}, {record.getMessage()}")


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
        bar = _Bar() if sys.stderr.isatty() else None
        for logger, handler, level in (
            (notices, _Notices(logging.INFO), logging.INFO),
            (compilations, _Compilations(bar), logging.DEBUG),
        ):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        # These libraries log failures that we then report ourselves, in one line.
        for logger in map(logging.getLogger, ("distributed.client", "tifffile")):
            stack.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        if bar:
            stack.callback(bar.close)
            stack.enter_context(watching(bar))
        yield
