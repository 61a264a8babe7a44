"""The detections so far in each photo and frame. They stay with the output, where no cache evicts them."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from vocal.support.errors import VocalError

RESUME_FILE, _VERSION = ".vocal-detect-progress.sqlite", 1
_SET_UP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, entry BLOB);
PRAGMA user_version = {_VERSION};
"""


class ResumeFile:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()

    def get(self, key: str) -> bytes:
        """Empty if there is none."""
        with self._lock:
            row = self._database.execute("SELECT entry FROM entries WHERE key = ?", (key,)).fetchone()
        return row[0] if row else b""

    def set(self, key: str, entry: bytes) -> None:
        with self._lock:
            self._database.execute("REPLACE INTO entries VALUES (?, ?)", (key, entry))


@contextmanager
def resume_file(root: Path) -> Iterator[ResumeFile]:
    path = root / RESUME_FILE
    try:
        with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")  # needs no shared memory, which NFS lacks
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise VocalError(f"{path}: format {found}, but this VOCAL reads {_VERSION}; upgrade it")
            database.executescript(_SET_UP)
            yield ResumeFile(database)
    except sqlite3.OperationalError as error:
        raise VocalError(f"{path}: cannot write it: {error}") from None
    except sqlite3.DatabaseError:
        raise VocalError(f"{path}: damaged; delete it, and the photos are searched again") from None
