"""Tensors kept in memory, so that fitting a detector again costs only what has changed."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from cachetools import LRUCache

from vocal.support.cache import cache_folder

T = TypeVar("T")

_ENTRY_BYTES = 1000


class MemoryCache:
    """Threads may share it. The least recently used values go when it is full."""

    def __init__(self, max_bytes: int) -> None:
        self._values: LRUCache[Hashable, Any] = LRUCache(max_bytes, lambda v: _ENTRY_BYTES + _bytes_in(v))
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._values.get((cache_folder(), key))

    def set(self, key: Hashable, value: T) -> T:
        with self._lock, suppress(ValueError):  # it is larger than the cache
            self._values[cache_folder(), key] = value
        return value

    def __call__(self, key: Hashable, compute: Callable[..., T], *arguments: Any) -> T:
        return self.set(key, compute(*arguments)) if (value := self.get(key)) is None else value


def _bytes_in(value: Any) -> int:
    if hasattr(value, "nbytes"):
        return value.nbytes
    return sum(
        map(_bytes_in, (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values())
    )


remembered = MemoryCache(900 * 10**6)
