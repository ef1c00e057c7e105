"""Run work off the GUI thread, one job at a time, with progress and a way to cancel."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from labelfield.runtime.progress import watching


@dataclass(eq=False)
class BackgroundJob:
    on_result: Callable[[Any], None]
    cancelled: bool = False
    """Once this is set, the work stops at its next step and its result is dropped."""


class Runner(QObject):
    progressed = Signal(str, int, int)
    failed = Signal(Exception)
    busy_changed = Signal(bool)
    _finished = Signal(BackgroundJob, Future)

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "labelfield")
        self._jobs: set[BackgroundJob] = set()
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def start(
        self, work: Callable[[], Any], on_result: Callable[[Any], None] = lambda _: None
    ) -> BackgroundJob:
        """Queue `work`. Its result goes to `on_result` on the GUI thread, and any error to `failed`."""
        job = BackgroundJob(on_result)
        self._jobs.add(job)
        self.busy_changed.emit(True)
        self._thread.submit(self._run, job, work).add_done_callback(partial(self._finished.emit, job))
        return job

    def cancel(self) -> None:
        for job in self._jobs:
            job.cancelled = True

    def _run(self, job: BackgroundJob, work: Callable[[], Any]) -> Any:
        def report(stage: str, done: int, total: int) -> None:
            if job.cancelled:
                raise CancelledError
            self.progressed.emit(stage, done, total)

        report("Working", 0, 0)
        with watching(report):
            return work()

    def _deliver(self, job: BackgroundJob, future: Future[Any]) -> None:
        self._jobs.remove(job)
        self.busy_changed.emit(self.busy)
        if job.cancelled:
            return
        try:
            job.on_result(future.result())
        except Exception as error:
            self.failed.emit(error)
