"""Values on disk whose loss costs time, but never a crash or a wrong result."""

import shutil
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import diskcache

from vocal.support.errors import warn_once

T = TypeVar("T", bytes, str)

# The disk's faults, in spite of which the database may be sound.
_UNAVAILABLE = tuple(
    f"SQLITE_{code}"
    for code in ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "PERM", "PROTOCOL", "READONLY")
)
_LARGEST_GAP = 10_000  # unreadable rows on end, after which a damaged database is taken to have ended


class _TidyDisk(diskcache.Disk):
    def _write(self, full_path: str, *arguments: Any) -> int:
        try:
            return super()._write(full_path, *arguments)
        except OSError:
            Path(full_path).unlink(missing_ok=True)  # diskcache would leave it to fill the disk
            raise


class Store(Generic[T]):
    """A `diskcache` with a checksum in each entry's tag. Threads and processes may share it.

    With `max_bytes`, the oldest values go when it is full, and all go when the database is damaged. Without,
    the values are precious text: all that can still be read is kept.
    """

    def __init__(self, folder: Path, max_bytes: int | None) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._lock = threading.Lock()
        self._disk: diskcache.Cache | None = None
        self._rescued: dict[str, tuple[Any, Any]] | None = None

    def get(self, key: str) -> T | None:
        value, tag = self._attempt(lambda disk: disk.get(key, tag=True)) or (None, None)
        if value is None and self._rescued:
            value, tag = self._rescued.get(key, (None, None))
        if tag is None:  # VOCAL 0.1 stored no checksum
            sound = self._max_bytes is None and isinstance(value, str)
        else:
            sound = isinstance(value, bytes | str) and tag == _checksum(key, value)
        return value if sound else None

    def set(self, key: str, value: T) -> None:
        self._attempt(lambda disk: disk.set(key, value, tag=_checksum(key, value)))

    def _attempt(self, action: Callable[[diskcache.Cache], Any]) -> Any:
        with self._lock:
            for may_repair in (True, False):
                try:
                    if self._disk is None:
                        self._disk = self._open()
                    return action(self._disk)
                except Exception as error:  # changed bytes in its settings make diskcache raise anything
                    if may_repair and _is_damage(error) and self._start_again():
                        continue
                    warn_once(f"cannot use the cache {self._folder}; free it, or set VOCAL_CACHE to another")
                    if self._disk is None and self._rescued is None and self._max_bytes is None:
                        self._rescued = _readable_rows(self._folder / diskcache.core.DBNAME)
                    break
        return None

    def _open(self) -> diskcache.Cache:
        disk = diskcache.Cache(
            str(self._folder),
            disk=_TidyDisk,
            eviction_policy="least-recently-stored" if self._max_bytes else "none",
            size_limit=self._max_bytes or 0,
            sqlite_mmap_size=0,  # a mapped file that is cut short kills the process
        )
        if self._max_bytes and not len(disk):  # a lost database's values would never be evicted
            for folder in self._folder.glob("[0-9a-f][0-9a-f]"):
                shutil.rmtree(folder, ignore_errors=True)
        if self._rescued:
            with disk.transact():
                for key, (value, tag) in self._rescued.items():
                    disk.add(key, value, tag=tag)
        return disk

    def _start_again(self) -> bool:
        """Clear a damaged database away. A precious one stays beside the new, for other tools to try."""
        if self._disk is not None:
            with suppress(sqlite3.Error):
                self._disk.close()
        self._disk, database = None, self._folder / diskcache.core.DBNAME
        if self._max_bytes is None:
            self._rescued = (self._rescued or {}) | _readable_rows(database)
        prefix = f"damaged-{time.time_ns()}-"
        try:
            for file in list(self._folder.glob(f"{database.name}*")):
                if self._max_bytes is None:
                    file.rename(file.with_name(prefix + file.name))
                else:
                    file.unlink(missing_ok=True)
        except OSError:
            return False
        warn_once(f"{database} was damaged; what it lost is computed again")
        return True


def _checksum(key: str, value: bytes | str) -> int:
    content = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return zlib.crc32(content, zlib.crc32(key.encode()))


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorname", "")
    return not isinstance(error, OSError | MemoryError | diskcache.Timeout) and not code.startswith(
        _UNAVAILABLE
    )


def _readable_rows(database: Path) -> dict[str, tuple[Any, Any]]:
    """(value, tag) by key, from a database that is damaged or cannot be written."""
    rows = {}
    # The first way also sees the write-ahead log, but may need to make a file.
    for way in ("mode=ro", "immutable=1"):
        with (
            suppress(sqlite3.Error, UnicodeError),
            closing(sqlite3.connect(f"{database.absolute().as_uri()}?{way}", uri=True)) as connection,
        ):
            connection.execute("PRAGMA writable_schema = ON")  # or a file that is cut short is refused whole
            row = last_read = 0
            while (row := row + 1) < last_read + _LARGEST_GAP:  # one by one, to get past a damaged page
                with suppress(sqlite3.Error):
                    query = "SELECT key, value, tag FROM Cache WHERE rowid = ?"
                    for key, value, tag in connection.execute(query, (row,)):
                        rows[key], last_read = (value, tag), row
        if rows:
            break
    return rows
