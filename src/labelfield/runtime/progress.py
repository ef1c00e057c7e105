"""Progress and notices. The library only reports them; a front decides whether to show them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all. It may raise to cancel the work."""

notices = logging.getLogger("labelfield")
compilations = logging.getLogger("labelfield.compilations")
"""Gives, at the debug level, the name of each kernel as its compilation starts."""
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Report the progress of the work inside the block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def track[Item](items: Iterable[Item], stage: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting each as a step of `stage`."""
    watcher = _watcher.get() or (lambda *_: None)
    watcher(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        watcher(stage, done, total)
