"""Progress bars that also read well in a log file."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet() -> Iterator[None]:
    """No bars from this thread, for work that is repeated at each click."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    if _quiet.get():
        return items
    return tqdm(items, desc=title, total=total, mininterval=0.2 if sys.stderr.isatty() else 20)


def batches(items: Sequence[T], size: int, title: str) -> Iterator[Sequence[T]]:
    for start in progress(range(0, len(items), size), title) if items else ():
        yield items[start : start + size]
