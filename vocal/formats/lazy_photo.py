"""A photo that is decoded only if a cache lacks what is wanted of it."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached
from PIL import Image

from vocal.classes import PhotoSource
from vocal.formats.encoded import content_of, is_encoded
from vocal.formats.photos import as_photo, open_photo, photo_digest
from vocal.support.cache import digest

Size = tuple[int, int]  # (width, height)
Load = Callable[[], Image.Image]

_SETTLED_SECONDS = 2  # a file that was written more recently can change again under the same time stamp


class Photo:
    def __init__(
        self, load: Load, describe: Callable[[Load], tuple[str, Size]] | None = None, source: Any = None
    ) -> None:
        self.source, self._load = source, cache(load)
        self._describes = bool(describe)
        self._describe = cache(partial(describe or _described, self._load))

    @classmethod
    def of(cls, source: PhotoSource, labelled_size: Size | None = None) -> "Photo":
        """An array or an image is copied now, since a camera may fill its buffer again."""
        if not isinstance(source, str | PathLike):
            image = as_photo(source)
            return cls(lambda: image, source=source)
        load, stamp = partial(open_photo, source, labelled_size), _stamp(Path(source))
        return cls(load, partial(_described_once, (stamp, source, labelled_size)) if stamp else None, source)

    @property
    def image(self) -> Image.Image:
        """Upright, in RGB."""
        return self._load()

    @property
    def key(self) -> str:
        """Equal for equal pixels."""
        return self._describe()[0]

    @property
    def size(self) -> Size:
        return self._describe()[1] if self._describes else self.image.size

    def changed(self, change: Callable[[Image.Image], Image.Image], name: object, size: Size) -> "Photo":
        """`name` tells this change from others, and `size` is that of its result."""
        return Photo(lambda: change(self.image), lambda _: (digest(self.key, name), size))

    def crop(self, window: tuple[int, int, int, int]) -> "Photo":
        size = window[2] - window[0], window[3] - window[1]
        return self if size == self.size else self.changed(lambda image: image.crop(window), window, size)


def identity_of(source: PhotoSource) -> object:
    """Equal for the mentions of one file or one object, without decoding it."""
    if is_encoded(source):
        return content_of(source)
    return Path(source).absolute() if isinstance(source, str | PathLike) else id(source)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # opening it reports the cause
        return None
    settled = time.time() - max(status.st_ctime, status.st_mtime) > _SETTLED_SECONDS
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if settled else None


def _described(load: Load) -> tuple[str, Size]:
    return photo_digest(load()), load().size


@cached(LRUCache(200_000), key=lambda stamp, _: stamp, lock=threading.Lock())
def _described_once(_stamp: Hashable, load: Load) -> tuple[str, Size]:
    return _described(load)
