"""Version 1 of the progress file of `vocal detect`, as far as a test must know it to move one."""

import hashlib
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path


def _digest(*parts):
    hashes = b"".join(hashlib.sha256(repr(part).encode()).digest() for part in parts)
    return hashlib.sha256(hashes).hexdigest()


def key_of(detector, photo):
    """At the detector's own threshold. It depends on where the files lie, so a copy needs new keys."""
    photo, search = Path(photo).resolve(), _digest(detector.fingerprint(), detector.threshold, False)
    return _digest(search, _digest([(str(photo), photo.stat().st_size, photo.stat().st_mtime_ns)]) + "#1")


@contextmanager
def progress_in(folder):
    path = Path(folder, ".vocal-detect-progress.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        yield database
