"""The hidden file that tells a command's files in an output folder from the user's."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from vocal.support.errors import VocalError
from vocal.support.files import MAX_JSON_BYTES, read_bytes, write_text

_KIND, _VERSION = "VOCAL output record", 3
GROWING = "growing"  # in place of a hash, for a file that is appended to


def record_path(root: Path, command: str) -> Path:
    return root / f".vocal-{command}.jsonl"


def file_hash(path: Path) -> str | None:
    """None unless it is a plain file that can be read."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


class OutputRecord:
    """A header, then a line of JSON `[name, hash]` for each file.

    A hash is added before its file is written, so that the old and the new content are both known wherever a
    kill falls. Version 1 has no `run` in its header, and version 2 no growing files.
    """

    def __init__(self, root: Path, command: str) -> None:
        self.path, self._saved = record_path(root, command), False
        self.run: str | None = None
        self.hashes: dict[str, set[str]] = {}
        if not os.path.lexists(self.path):
            return
        header, *lines = map(_parsed, read_bytes(self.path, MAX_JSON_BYTES).split(b"\n"))
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            raise VocalError(f"{self.path}: damaged; delete it, or write to another folder")
        if (found := header.get("version")) not in range(1, _VERSION + 1):
            raise VocalError(f"{self.path}: format {found}, but this VOCAL reads {_VERSION}; upgrade it")
        self.run = header.get("run")
        for line in lines:
            match line:
                case [str(name), str(known)] if _is_plain(name):
                    self.hashes.setdefault(name, set()).add(known)

    def add(self, name: str, new: str) -> None:
        if not self._saved:
            self.save()  # drops a line that a kill cut short
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps([name, new]) + "\n")

    def save(self) -> None:
        entries = [[name, known] for name in sorted(self.hashes) for known in sorted(self.hashes[name])]
        lines = {"kind": _KIND, "version": _VERSION, "run": self.run}, *entries
        write_text(self.path, "".join(json.dumps(line) + "\n" for line in lines))
        self._saved = True


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_plain(name: str) -> bool:
    path = Path(name)
    return bool(path.name) and not path.anchor and ".." not in path.parts and "\0" not in name
