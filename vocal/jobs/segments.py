"""A live run's drawn video and tracks, in segments, of which the oldest make room for new ones.

Both files of the open segment can be read at any time. Its tracks are CSV until it is closed.
"""

import mmap
import os
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import polars as pl
from PIL import Image

from vocal.formats.exports import DRAWN, TRACKS, as_text, video_files
from vocal.formats.long_table import sink
from vocal.formats.video import Frame
from vocal.jobs.live_log import append_to, header, size_of
from vocal.jobs.search import Search
from vocal.jobs.video import Draw, drawn_video, track_columns, track_rows
from vocal.support.errors import VocalError, warn
from vocal.support.files import reporting
from vocal.support.outputs import OutputFolder
from vocal.tracking.tables import Row, csv_rows
from vocal.tracking.tracks import Tracked

_SECONDS, _LARGEST = 600, 0.1  # a segment ends after that time, or with this share of its folder's room
_USUAL_BYTES, _OF_THE_DISK = 10**10, 0.5  # the room is the less of these, unless it is given
_ROOM = {DRAWN: 0.8, TRACKS: 0.2}


class Segments:
    """The first is named as a file's outputs are, and the others also by their number and start."""

    def __init__(
        self, out: OutputFolder, name: str, form: str, search: Search, gigabytes: float | None
    ) -> None:
        self._out, self._name, self._form, self._names = out, name, form, search.names
        self._columns = track_columns(search) | {"track_name": pl.String(), "wall_time": pl.String()}
        self._stack, self._rows, self._start, self._is_full = ExitStack(), list[Row](), 0.0, False
        self._draw: Draw | None = None
        self._paths: dict[str, Path] = {}  # of the open segment, by folder
        self._number = max(map(self._number_of, self._files()), default=0)
        self._seal()  # what a killed run left open
        self._gigabytes = gigabytes
        self.room = self._room()

    def add(
        self, tracked: Tracked, names: Mapping[int, str], picture: Callable[[], Image.Image], rate: float
    ) -> None:
        frame = tracked.frame
        if self._is_full or frame.time - self._start >= _SECONDS:
            self.close()
        draw = self._draw or self._open(frame, rate)
        self._rows += [(*row, names.get(row[2]), frame.wall) for row in track_rows(tracked)]
        with reporting(self._paths[DRAWN]):
            draw(picture, frame.time - self._start)

    def flush(self) -> None:
        if self._paths:
            rows, self._rows, path = self._rows, [], self._paths[TRACKS]
            text = ("" if size_of(path) else header(tuple(self._columns))) + csv_rows(rows)
            append_to(path, text.encode())
            sizes = (size_of(path) / _ROOM[folder] for folder, path in self._paths.items())
            self._is_full = max(sizes) > _LARGEST * self.room

    def close(self) -> None:
        if self._paths:
            self.flush()
            with reporting(self._paths[DRAWN]):
                self._stack.close()
            self._draw, self._paths, self._is_full = None, {}, False
            self._seal()

    def abandon(self) -> None:
        """After an error, it keeps what it can and raises no other."""
        with suppress(VocalError):
            self.flush()
        with suppress(VocalError, OSError):
            self._stack.close()

    def _open(self, frame: Frame, rate: float) -> Draw:
        self._make_room()
        self._number, self._start = self._number + 1, frame.time
        start = re.sub("[-:]", "", str(frame.wall)[:19])
        name = f"{self._name}_{self._number:06}_{start}" if self._number > 1 else self._name
        with reporting(self._out.root):
            self._paths = dict(zip(_ROOM, map(self._out.growing, video_files(name, "csv")), strict=True))
            self._draw = self._stack.enter_context(drawn_video(self._paths[DRAWN], rate, growing=True))
        return self._draw

    def _room(self) -> float:
        own = sum(size_of(self._out.root / file) for file in self._files())
        usual = min(_USUAL_BYTES, _OF_THE_DISK * (own + shutil.disk_usage(self._out.root).free))
        return 1e9 * self._gigabytes if self._gigabytes else usual

    def _make_room(self) -> None:
        self.room = self._room()  # others may be filling the disk too
        for folder, share in _ROOM.items():
            left = share * self.room * (1 - _LARGEST)
            for file in sorted(self._files(folder), key=self._number_of, reverse=True):
                if (left := left - size_of(self._out.root / file)) < 0:
                    self._out.discard(file)

    def _files(self, *folders: str) -> list[str]:
        return [file for file in self._out.recorded() if file.partition("/")[0] in (folders or _ROOM)]

    def _number_of(self, file: str) -> int:
        found = re.match(rf"\w+/{re.escape(self._name)}_(\d+)_", file)
        return int(found[1]) if found else 1

    def _seal(self) -> None:
        growing = self._out.recorded()
        for file in filter(growing.get, self._files()):
            is_table = file.startswith(TRACKS) and size_of(self._out.root / file)
            if is_table and self._finished(file) not in (None, file):
                self._out.discard(file)
            else:
                self._out.seal(file)

    def _finished(self, file: str) -> str | None:
        """Give each track its last class throughout, and the table its format. It returns the new name."""
        path, final = self._out.root / file, f"{file.removesuffix('.csv')}.{self._form}"
        with reporting(path):
            _cut_to_whole_rows(path)
        rows = pl.scan_csv(path, schema=self._columns, glob=False)
        try:
            last = rows.group_by("track_id").agg(pl.col("track_name").last()).drop_nulls().collect().rows()
            rows.select(pl.all().null_count()).collect()
        except pl.exceptions.PolarsError:
            warn(f"{path} was changed, so it stays as it is")
            return None
        classes = pl.col("track_id").replace_strict(dict(last), default=None, return_dtype=pl.String)
        rows = rows.with_columns(track_name=classes)
        if self._form == "csv":
            rows = rows.drop("mask", strict=False)
        else:
            given = {as_text(name): name for name in self._names}
            rows = rows.with_columns(pl.col("name", "track_name").replace(given))
        with self._out.writing(final) as scratch:
            sink(rows, scratch, self._form == "csv")
        return final


def _cut_to_whole_rows(path: Path) -> None:
    """A kill or a full disk may have cut the last one short."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n") + 1
    os.truncate(path, end)
