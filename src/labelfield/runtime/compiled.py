"""How every Numba kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from labelfield.runtime.progress import compilations

# Sums may be reordered and fused, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


class _Announcer(event.Listener):
    """Numba tells of each function that it compiles, and not of those that it finds in its cache."""

    def on_start(self, compilation: event.Event) -> None:
        function = compilation.data["dispatcher"].py_func
        if function.__module__.startswith("labelfield."):
            compilations.debug(function.__name__.strip("_"))

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Cache(FunctionCache):
    """Numba's own cache raises an error at a damaged entry or a full disk. This one only costs time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial kernel that releases the GIL, so that `map_tasks` can run it on many threads."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
