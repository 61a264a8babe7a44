"""An output folder in which a command replaces and removes only what it wrote itself."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vocal.support.errors import VocalError, abridge, warn
from vocal.support.files import remove_scratch, replacing, write_bytes, write_text

_KIND, _VERSION = "VOCAL output record", 1


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class OutputFolder:
    """Call `claim` before any work, `write` for each file, and `finish` once all are written.

    Names are relative to `root`, with forward slashes. Each `command` has a hidden record of its own: a
    header, then a line of JSON `[name, hash]` for each file. A hash is recorded before its file is written,
    so that the old and the new content are both known wherever a kill falls.
    """

    def __init__(self, root: Path, command: str) -> None:
        if os.path.lexists(root) and not root.is_dir():
            raise VocalError(f"{root} is a file; --out takes a folder")
        self.root, self._record = root, root / f".vocal-{command}.jsonl"
        self._hashes = self._read_record()
        self.written: set[str] = set()

    @property
    def recorded(self) -> set[str]:
        """The names that the command has written here, whatever has become of them."""
        return set(self._hashes)

    def own_hash(self, name: str) -> str | None:
        """The file's hash if it is as the command wrote it, and otherwise None."""
        found = self._hash_on_disk(name) if name in self._hashes else None
        return found if found in self._hashes.get(name, ()) else None

    def is_users(self, name: str) -> bool:
        """Whether something is there that the command did not write, or that was edited since."""
        return os.path.lexists(self.root / name) and not self.own_hash(name)

    def adopt(self, name: str) -> None:
        """Count an unrecorded file as the command's own. The caller has proof of that."""
        if name not in self._hashes and _is_plain(name) and (found := self._hash_on_disk(name)):
            self._hashes[name] = {found}

    def claim(self, names: Iterable[str]) -> None:
        """Raise `VocalError` unless all of them can be written with no loss. It changes nothing."""
        names = list(names)
        for folder in {(self.root / name).parent for name in names}:
            if not self._holds(folder):
                raise VocalError(f"{folder} leads out of {self.root}; choose another folder for the output")
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            if not nearest.is_dir():
                raise VocalError(f"{nearest} is a file, where the output needs a folder")
        if taken := [name for name in names if self.is_users(name)]:
            cause = "edited since VOCAL wrote it" if taken[0] in self._hashes else "not recorded as VOCAL's"
            others = f" (also in the way: {abridge(taken[1:], 3)})" if taken[1:] else ""
            raise VocalError(
                f"{self.root / taken[0]}: {cause}, so it is not replaced{others}; "
                "move or delete what is in the way, or write to another folder"
            )

    def write(self, name: str, content: bytes) -> Path:
        """Atomically, and only if the file has not become the user's since `claim`."""
        self._announce(name, new := hash_of(content))
        write_bytes(self.root / name, content)
        self._hashes[name] = {new}
        self.written.add(name)
        return self.root / name

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """`write` for a file too large for memory: the block writes to the path that it is given."""
        self.claim([name])
        with replacing(self.root / name) as scratch:
            yield scratch
            self._announce(name, new := _hash_of_file(scratch))
        self._hashes[name] = {new}
        self.written.add(name)

    def finish(self, keep: Iterable[str] = ()) -> None:
        """Remove the command's earlier files, except those in `keep` and those that the user has edited."""
        paths = [self._record, *(self.root / name for name in self._hashes)]
        remove_scratch(path for path in paths if self._holds(path.parent))
        edited = []
        for name in sorted(self._hashes.keys() - self.written - set(keep)):
            if self.is_users(name):
                edited.append(name)
            else:
                self._remove(name)
        self._write_record()
        if edited:
            warn(f"{self.root}: from an earlier run, and kept because of your edits: {abridge(edited, 3)}")

    def _announce(self, name: str, new: str) -> None:
        self.claim([name])
        if not self.written:
            self._write_record()  # drops a line that a kill cut short
        try:
            with self._record.open("a", encoding="ascii") as record:
                record.write(json.dumps([name, new]) + "\n")
        except OSError as error:
            raise VocalError(f"{self.root / name}: cannot write it: {error.strerror}") from None
        self._hashes.setdefault(name, set()).add(new)

    def _remove(self, name: str) -> None:
        if self.own_hash(name):
            try:
                (self.root / name).unlink()
            except OSError as error:
                raise VocalError(f"{self.root / name}: cannot remove it: {error.strerror}") from None
            with suppress(OSError):  # ends at the first folder that is not empty
                for folder in Path(name).parents[:-1]:
                    (self.root / folder).rmdir()
        del self._hashes[name]

    def _holds(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(self.root))

    def _hash_on_disk(self, name: str) -> str | None:
        path = self.root / name
        with suppress(OSError):
            if self._holds(path.parent) and path.is_file() and not path.is_symlink():
                return _hash_of_file(path)
        return None

    def _read_record(self) -> dict[str, set[str]]:
        if not os.path.lexists(self._record):
            return {}
        try:
            header, *lines = map(_parsed, self._record.read_bytes().split(b"\n"))
        except OSError as error:
            raise VocalError(f"{self._record}: {error.strerror}") from None
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            raise VocalError(f"{self._record}: damaged; delete it, or write to another folder")
        if (found := header.get("version")) != _VERSION:
            raise VocalError(f"{self._record}: format {found}, but this VOCAL reads {_VERSION}; upgrade it")
        hashes: dict[str, set[str]] = {}
        for line in lines:
            match line:
                case [str(name), str(known)] if _is_plain(name):
                    hashes.setdefault(name, set()).add(known)
        return hashes

    def _write_record(self) -> None:
        entries = [[name, known] for name in sorted(self._hashes) for known in sorted(self._hashes[name])]
        lines = {"kind": _KIND, "version": _VERSION}, *entries
        write_text(self._record, "".join(json.dumps(line) + "\n" for line in lines))


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_plain(name: str) -> bool:
    path = Path(name)
    return bool(path.name) and not path.anchor and ".." not in path.parts and "\0" not in name
