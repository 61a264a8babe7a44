"""Timing work that no cache can shorten."""

import os
import tempfile
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from PIL import Image

from vocal.formats.datasets.tables import photo_of

_SIZE = (640, 480)
_shades = count()


def unseen_photo(row: dict[str, Any]) -> Image.Image:
    """One pixel differs at each call, so that a job does not find a photo in its own cache."""
    photo = photo_of(row).resize(_SIZE)
    photo.putpixel((0, 0), (next(_shades), 0, 0))
    return photo


def seconds(work: Callable[[], object], cache: str | None = None) -> float:
    """With an empty cache, unless one is given."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["VOCAL_CACHE"] = cache or empty
        started = time.perf_counter()
        work()
        return time.perf_counter() - started
