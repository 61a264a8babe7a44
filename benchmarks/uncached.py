"""Timing work that no cache can shorten."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def own_cache(folder: str | None = None) -> Iterator[None]:
    """An empty one, unless its folder is given."""
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, VOCAL_CACHE=folder or empty):
        yield


def seconds(work: Callable[[], object], cache: str | None = None) -> float:
    with own_cache(cache):
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
