"""Keep BLAS, OpenMP and OpenCV to one thread each while our own threads run, and put them back afterwards."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController


class _Libraries:
    """BLAS and OpenCV have one setting for the process, so it is held until its last user leaves."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._modules_at_scan = 0
        self._controllers: list[LibController] = []
        self._restorers: dict[str, Callable[[], object]] = {}

    def hold(self) -> list[LibController]:
        """Limit the libraries whose setting is shared, and return all that are loaded."""
        with self._lock:
            self._limit_loaded()
            self._users += 1
            return self._controllers

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            while self._restorers and not self._users:
                self._restorers.popitem()[1]()

    def _limit_loaded(self) -> None:
        if len(sys.modules) != self._modules_at_scan:  # A scan is slow, and only imports load libraries.
            self._modules_at_scan = len(sys.modules)
            self._controllers = ThreadpoolController().lib_controllers
        for library in self._controllers:
            if library.user_api == "blas":
                self._limit(library.filepath, library.get_num_threads, partial(_set_threads, library))
        opencv = sys.modules.get("cv2")  # Another thread may be halfway through importing it.
        if opencv is not None and hasattr(opencv, "setNumThreads") and hasattr(opencv, "getNumThreads"):
            self._limit("cv2", opencv.getNumThreads, opencv.setNumThreads)

    def _limit(self, name: str, get_threads: Callable[[], int], set_threads: Callable[[int], object]) -> None:
        if name not in self._restorers:
            self._restorers[name] = partial(set_threads, get_threads())
            set_threads(1)


_libraries = _Libraries()


def _set_threads(library: LibController, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl ignores every other thread until the one that set OpenBLAS lets go.
    OpenBLASController.clear_controlling_thread()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Limit the libraries that are loaded by now. It is cheap, so every task enters it again."""
    # OpenMP, and some builds of BLAS, keep a setting for each thread.
    counts = [(library, library.get_num_threads()) for library in _libraries.hold()]
    unlimited = [(library, threads) for library, threads in counts if threads != 1]
    try:
        for library, _ in unlimited:
            _set_threads(library, 1)
        yield
    finally:
        for library, threads in unlimited:
            _set_threads(library, threads)
        _libraries.release()
