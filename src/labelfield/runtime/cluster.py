"""A Dask cluster as an executor."""

import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from labelfield.errors import InputError, option
from labelfield.runtime.progress import notices

_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 1


class Cluster:
    """A connection to a Dask scheduler."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                f"{option('scheduler')} needs Dask: pip install 'labelfield[cluster]'"
            ) from error
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
        self._address, self._threads, self._counted_at = address, 0, -float("inf")
        if not self._client.nthreads():
            notices.warning("%s has no workers yet: waiting for one", address)

    def thread_count(self) -> int:
        """How many tasks can run at once. Workers come and go, so they are counted again now and then."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._threads, 1)

    def submitter(self, task: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Send `task`, and any model in it, once. Return a function that starts it on an item."""
        # Scattered data dies with its workers; the result of a task is made again.
        sent = self._client.submit(pickle.loads, pickle.dumps(task))
        # Items travel as bytes because Dask would search them for keys and rebuild their tuples.
        return lambda item: self._client.submit(_apply, sent, pickle.dumps(item), pure=False)

    @contextmanager
    def reporting_loss(self) -> Iterator[None]:
        """Raise `ConnectionError` in place of whatever Dask raises when the cluster fails."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise ConnectionError(
                f"{self._address}: every worker that ran one of the tasks died; they may need more memory"
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
                raise
            raise ConnectionError(f"{self._address}: the connection to the scheduler was lost") from error

    def close(self) -> None:
        self._client.close()


def _apply(task: Callable[[Any], Any], item: bytes) -> Any:
    return task(pickle.loads(item))
