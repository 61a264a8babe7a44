"""A live run's tables, which are appended to, and the state from which it goes on.

The state is stored first, with the rows that are about to be appended. So wherever a kill falls, the next run
completes them, and the tables agree with its counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from vocal.formats.live import Position
from vocal.support.errors import VocalError
from vocal.support.files import MAX_JSON_BYTES, read_bytes, reporting, write_bytes
from vocal.support.outputs import OutputFolder
from vocal.tracking.counting import CountingState
from vocal.tracking.tables import Row, csv_rows
from vocal.tracking.tracks import TracksState

STATE_FILE, _VERSION = ".vocal-detect-live.json", 1


@dataclass
class _Stored:
    version: int = _VERSION


@dataclass
class LiveState(_Stored):
    command: str = ""  # a digest of it
    run: str = ""
    last: Position | None = None
    tracks: TracksState = field(default_factory=TracksState)
    counting: CountingState = field(default_factory=CountingState)
    appended: dict[str, tuple[int, str]] = field(default_factory=dict)  # by file: its size before, and text
    unfinished: dict[str, str] = field(default_factory=dict)  # the end of that, which the next run takes back


def stored_state(root: Path) -> LiveState | None:
    if not (path := root / STATE_FILE).exists():
        return None
    content = read_bytes(path, MAX_JSON_BYTES)
    try:
        if (found := msgspec.json.decode(content, type=_Stored).version) > _VERSION:
            raise VocalError(f"{path}: format {found}, but this VOCAL reads {_VERSION}; upgrade it")
        return msgspec.json.decode(content, type=LiveState, dec_hook=lambda _, row: np.array(row, np.float32))
    except msgspec.DecodeError:
        raise VocalError(f"{path}: damaged; delete it, and the counts start from zero") from None


class LiveLog:
    def __init__(self, out: OutputFolder, columns: Mapping[str, Row], state: LiveState) -> None:
        self._columns = columns
        with reporting(out.root):
            self._paths = {name: out.growing(name) for name in (STATE_FILE, *columns)}
            for name in state.appended.keys() & columns.keys():
                self._complete(self._paths[name], *state.appended[name], state.unfinished.get(name, ""))

    def append(
        self, state: LiveState, rows: Mapping[str, Sequence[Row]], unfinished: Mapping[str, Sequence[Row]]
    ) -> None:
        """A table that the user has taken away starts anew."""
        state.appended, state.unfinished = (
            {},
            {name: csv_rows(own) for name, own in unfinished.items() if own},
        )
        for name, columns in self._columns.items():
            size = size_of(self._paths[name])
            text = ("" if size else header(columns)) + csv_rows(rows[name]) + state.unfinished.get(name, "")
            state.appended[name] = size, text
        write_bytes(self._paths[STATE_FILE], msgspec.json.encode(state, enc_hook=np.ndarray.tolist))
        for name, (_, text) in state.appended.items():
            append_to(self._paths[name], text.encode())

    @staticmethod
    def _complete(path: Path, before: int, text: str, unfinished: str) -> None:
        if size_of(path) < before:
            return
        with path.open("a+b") as file:
            file.seek(before)
            if (whole := text.encode()).startswith(there := file.read()):
                file.write(whole[len(there) :])
                file.truncate(before + len(whole) - len(unfinished.encode()))


def header(columns: Row) -> str:
    """The byte order mark tells Excel that it is UTF-8."""
    return "\ufeff" + csv_rows([columns])


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def append_to(path: Path, content: bytes) -> None:
    if content:
        with reporting(path), path.open("ab") as file:
            file.write(content)
