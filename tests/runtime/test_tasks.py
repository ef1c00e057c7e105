import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from labelfield import InputError, workers
from labelfield.runtime.tasks import job_count, map_tasks


def native_threads(_=None):
    return {cv2.getNumThreads(), *(library["num_threads"] for library in threadpool_info())}


def test_tasks_overlap_and_come_back_in_order():
    together = threading.Barrier(3, timeout=30)
    with workers(3):
        assert list(map_tasks(lambda item: (together.wait(), item)[1], range(9))) == list(range(9))


def test_only_a_few_tasks_run_ahead_and_none_after_a_failure():
    started = []
    with workers(2), pytest.raises(ZeroDivisionError):
        list(map_tasks(lambda item: started.append(item) or 1 / item, range(100)))
    assert len(started) <= 5


def test_threads_are_not_multiplied_by_nesting():
    with workers(4), workers():
        assert list(map_tasks(lambda _: job_count(), range(2))) == [1, 1]
        assert list(map_tasks(lambda _: job_count(), range(1))) == [4]


def test_job_count_is_that_of_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    assert job_count() == 3
    with pytest.raises(InputError), workers(0):
        pass


def test_libraries_are_limited_and_then_restored():
    before, finders = cv2.getNumThreads(), list(sys.meta_path)
    cv2.setNumThreads(3)
    with threadpool_limits(3):
        outside = native_threads()  # Some builds of OpenCV bring a BLAS that has only one thread.
        with workers(2):
            assert list(map_tasks(native_threads, range(4))) == [{1}] * 4
            assert native_threads() == {1}
            assert sys.meta_path == finders
        assert native_threads() == outside and 3 in outside
    cv2.setNumThreads(before)


def test_any_thread_can_limit_libraries():
    def limited():
        with workers():
            return native_threads()

    before = threadpool_info()
    with ThreadPoolExecutor(1) as elsewhere:
        assert [limited(), elsewhere.submit(limited).result(), limited()] == [{1}] * 3
    assert threadpool_info() == before


def test_a_library_imported_inside_the_block_is_limited_from_the_next_task():
    script = """
import labelfield, threadpoolctl
from labelfield.runtime.tasks import map_tasks
def threads(_=None):
    print(max(cv2.getNumThreads(), *(library["num_threads"] for library in threadpoolctl.threadpool_info())))
with labelfield.workers():
    import scipy.linalg, cv2
    list(map_tasks(threads, [0]))
threads()
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OPENCV_FOR_THREADS_NUM": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"1", b"2"]


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"labelfield\[cluster\]"), workers(scheduler="unused"):
        pass


def test_a_native_library_that_runs_out_of_memory_raises_memory_error():
    with pytest.raises(MemoryError):
        list(map_tasks(lambda side: cv2.resize(np.zeros((2, 2, 4)), (side, side)), [2**24]))
