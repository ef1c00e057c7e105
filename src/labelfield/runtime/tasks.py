"""One map of independent tasks over an executor."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

from labelfield.runtime.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)


def job_count() -> int:
    """The number of threads that work started here may use."""
    return _jobs.get() or len(os.sched_getaffinity(0))


@contextmanager
def workers(jobs: int | None = None) -> Iterator[None]:
    """Run the work inside the block on `jobs` threads (default: every core that the process may use)."""
    token = _jobs.set(jobs or _jobs.get())
    try:
        with threadpool_limits(1):
            yield
    finally:
        _jobs.reset(token)


def map_tasks(
    task: Callable[[Item], Result], items: Sequence[Item], stage: str | None = None, *, portable: bool = False
) -> Iterator[Result]:
    """Yield `task(item)` for each item, in order, holding only a few results at a time.

    `stage` names the work in progress reports. A `portable` task can be pickled and is worth sending
    to a cluster. A map inside a task runs serially.
    """
    results = _in_order(task, items)
    return results if stage is None else track(results, stage, len(items))


def _in_order(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    jobs = min(job_count(), len(items))
    if jobs <= 1:
        yield from map(task, items)
        return
    with ThreadPoolExecutor(jobs, initializer=_jobs.set, initargs=(1,)) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(task, item))
            if len(running) > 2 * jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
