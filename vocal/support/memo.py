"""Results kept in memory, so that building a detector again costs only what has changed."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")

_ENTRY_BYTES = 1000
_current: ContextVar["Memo | None"] = ContextVar("memo", default=None)


class Memo:
    """The least recently used go when it is full. Keys name no network, so each engine needs its own."""

    def __init__(self, max_bytes: int) -> None:
        self._free, self._lock = max_bytes, threading.Lock()
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key][0]
        size = _ENTRY_BYTES + _bytes_in(value := compute())
        with self._lock:
            if key not in self._values:
                self._values[key], self._free = (value, size), self._free - size
            while self._free < 0:
                self._free += self._values.popitem(last=False)[1][1]
        return value

    def peek(self, key: Hashable) -> Any:
        """None if it is not there."""
        with self._lock:
            return self._values.get(key, (None, 0))[0]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """By `remembered`, in this thread."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def remembered(compute: Callable[[], T], *key: Hashable) -> T:
    """Computed anew if no memo is in use, or if a part of the key is None."""
    memo = _current.get()
    return compute() if memo is None or None in key else memo.get(key, compute)


def _bytes_in(value: Any) -> int:
    if is_dataclass(value):
        value = list(vars(value).values())
    return sum(map(_bytes_in, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)
