"""One map of independent tasks over an executor: this machine's threads, or a Dask cluster."""

import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from labelfield.errors import InputError
from labelfield.runtime.cluster import Cluster
from labelfield.runtime.native_threads import single_threaded_libraries
from labelfield.runtime.progress import track

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)

_NO_MEMORY = re.compile("Insufficient memory|Failed to allocate|bad.alloc|can't start new thread")
"""What OpenCV, ONNX Runtime, C++ and Python's threads say where Python itself raises `MemoryError`."""


def job_count() -> int:
    """The number of threads that work started here may use."""
    return _jobs.get() or os.process_cpu_count() or 1


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run the work inside the block on `jobs` threads (default: every core that the process may use).

    With the address of a Dask `scheduler`, the work on each image or tile goes to its cluster.
    What is not given stays as an enclosing block set it.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs: expected 1 or more, got {jobs}")
    with ExitStack() as stack:
        stack.enter_context(_as_memory_errors())
        stack.enter_context(single_threaded_libraries())
        stack.callback(_jobs.reset, _jobs.set(jobs or _jobs.get()))
        if scheduler is not None:
            cluster = Cluster(scheduler)
            stack.callback(cluster.close)
            stack.callback(_cluster.reset, _cluster.set(cluster))
        yield


@contextmanager
def _as_memory_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if found := _NO_MEMORY.search(str(error)):
            raise MemoryError(found[0]) from error
        raise


def map_tasks[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], stage: str | None = None, *, portable: bool = False
) -> Iterator[Result]:
    """Yield `task(item)` for each item, in order, holding only a few results at a time.

    `stage` names the work in progress reports. A `portable` task can be pickled and is worth sending
    to a cluster. A map inside a task runs serially, unless that task was its map's only one.
    """
    cluster, jobs = _cluster.get(), job_count()
    if portable and cluster is not None:
        results = _on_cluster(task, items, cluster)
    elif min(jobs, len(items)) > 1:
        results = _on_threads(task, items, jobs)
    else:
        results = (_run(task, jobs, item) for item in items)
    return results if stage is None else _tracked(results, stage, len(items))


def _tracked[Result](results: Generator[Result], stage: str, total: int) -> Iterator[Result]:
    """If a watcher cancels the work, running tasks end before its exception travels on."""
    with closing(results):
        yield from track(results, stage, total)


def _run[Item, Result](task: Callable[[Item], Result], jobs: int, item: Item) -> Result:
    with workers(jobs):
        return task(item)


def _on_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], jobs: int
) -> Generator[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        yield from _in_order(lambda item: pool.submit(_run, task, 1, item), items, lambda: jobs)


def _on_cluster[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], cluster: Cluster
) -> Generator[Result]:
    with cluster.reporting_loss():
        yield from _in_order(cluster.submitter(partial(_run, task, 1)), items, cluster.thread_count)


def _in_order[Item](
    submit: Callable[[Item], Future[Any]], items: Sequence[Item], threads: Callable[[], int]
) -> Generator[Any]:
    running: deque[Future[Any]] = deque()
    try:
        for item in items:
            running.append(submit(item))
            while len(running) > 2 * threads():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
