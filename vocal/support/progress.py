"""Progress bars that also read well in a log file."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
Listener = Callable[[str, int | None, int | None], None]  # given a title, the items that are done, and all

_listener = ContextVar[Listener | None]("listener", default=None)


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """Work that ends within a second shows no bar."""
    bar = tqdm(items, desc=title, total=total, delay=1, mininterval=0.2 if sys.stderr.isatty() else 20)
    if not (listener := _listener.get()):
        return bar
    before = items.start // items.step if isinstance(items, range) else 0  # of work that was resumed
    total = before + len(items) if isinstance(items, Sized) else total

    def told() -> Iterator[T]:
        for done, item in enumerate(bar, before):
            listener(title, done, total)
            yield item
        listener(title, None, total)

    return told()


@contextmanager
def told_to(listener: Listener) -> Iterator[None]:
    """It hears of this thread's `progress` before each item, and of None items after the last."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def batches(items: Sequence[T], size: int, title: str) -> Iterator[Sequence[T]]:
    for start in progress(range(0, len(items), size), title) if items else ():
        yield items[start : start + size]
