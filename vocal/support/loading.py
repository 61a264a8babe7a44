"""Loading networks from several threads."""

import threading
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")

# transformers patches torch while it loads, and its lazy imports fail when two threads meet in them.
LOADING = threading.RLock()


class loaded_once(cached_property[T]):
    """A `cached_property` for a network: threads that ask for it together share one copy."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        with LOADING:
            return super().__get__(instance, owner)
