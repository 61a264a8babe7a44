"""The file of answers: one JSON line a change, only ever appended to, by one server at a time."""

import os
import re
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec

from vocal.support.errors import VocalError, warn
from vocal.support.files import MAX_JSON_BYTES, read_bytes
from vocal.teach.records import Change

ANSWERS_FILE = "answers.jsonl"
_KIND, _VERSION, _BOM = "VOCAL answers", 3, b"\xef\xbb\xbf"


class _Header(msgspec.Struct):
    kind: str
    version: int


_HEADERS = {version: msgspec.json.encode(_Header(_KIND, version)) + b"\n" for version in (1, 2, _VERSION)}


class Journal:
    def __init__(self, project: Path, read_only: bool = False) -> None:
        self.path, self._end, self._lead = project / ANSWERS_FILE, 0, _HEADERS[_VERSION]
        self._old_version_at: int | None = None  # the place of its digit in the file
        self._lock = filelock.FileLock(project / ".lock", blocking=False, thread_local=False)
        if read_only:  # lines are only appended, so it needs no lock
            return
        try:
            project.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise VocalError(
                f"{project} is open in another `vocal teach`; use that one's page, or stop it"
            ) from None
        except OSError as error:
            raise VocalError(f"{project}: {error.strerror}; choose another folder with --project") from None

    def read(self) -> list[Change]:
        """Call it before `append`."""
        content = read_bytes(self.path, MAX_JSON_BYTES) if self.path.exists() else b""
        if any(header.startswith(content) for header in _HEADERS.values()):
            return []  # nothing yet, or a first write that a kill cut short
        header, *lines = content.split(b"\n")
        self._require_known(header.removeprefix(_BOM))
        self._old_version_at = old.end() - 1 if (old := re.search(rb'"version"\s*:\s*[12]', header)) else None
        self._end, self._lead, changes = len(content), b"" if content.endswith(b"\n") else b"\n", []
        for number, line in enumerate(lines, start=2):
            try:
                changes += [msgspec.json.decode(line, type=Change)] if line.strip() else []
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                if number <= len(lines) or isinstance(error, msgspec.ValidationError):
                    raise VocalError(
                        f"{self.path}, line {number}: {error}; mend or delete that line"
                    ) from None
                warn(f"{self.path}: its last line is cut short, so it was never acknowledged, and is dropped")
                self._end, self._lead = len(content) - len(line), b""
        return changes

    def append(self, change: Change) -> None:
        """It is on the disk when this returns."""
        line = self._lead + msgspec.json.encode(change) + b"\n"
        try:
            if self._end and self.path.stat().st_size < self._end:
                raise VocalError(f"{self.path} was changed from outside; start `vocal teach` again")
            self._raise_version()
            with self.path.open("ab") as file:
                file.truncate(self._end)  # whatever a failed write has left
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise VocalError(f"{self.path}: the answer is not saved: {error.strerror}") from None
        if not self._end:
            _sync_folder(self.path.parent)
        self._end, self._lead = self._end + len(line), b""

    def close(self) -> None:
        self._lock.release()

    def _raise_version(self) -> None:
        """So that an earlier release refuses the file, and passes over none of the new lines' keys."""
        if self._old_version_at is not None:
            with self.path.open("r+b") as file:  # one byte, which a kill cannot leave half written
                file.seek(self._old_version_at)
                file.write(b"%d" % _VERSION)
            self._old_version_at = None

    def _require_known(self, line: bytes) -> None:
        header = _Header("", 0)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            header = msgspec.json.decode(line, type=_Header)
        if header.kind != _KIND:
            raise VocalError(f"{self.path} is not a file of VOCAL's answers; choose another --project")
        if header.version not in _HEADERS:
            raise VocalError(
                f"{self.path}: format {header.version}, but this VOCAL reads up to {_VERSION}; upgrade it"
            )


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
