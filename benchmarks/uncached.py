"""Timing work that no cache can shorten."""

import os
import tempfile
import time
from collections.abc import Callable


def seconds(work: Callable[[], object], cache: str | None = None) -> float:
    """With an empty cache, unless one is given."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["VOCAL_CACHE"] = cache or empty
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
